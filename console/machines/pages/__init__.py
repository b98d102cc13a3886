"""The pages of machines and slots, and their dialogs."""
