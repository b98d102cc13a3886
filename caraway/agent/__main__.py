import sys

from scheduler.agent.main import main

sys.exit(main(sys.argv[1:]))
