import sys

from caraway.agent.main import main

sys.exit(main(sys.argv[1:]))
