import sys

from awaitsan.cli import main

sys.exit(main())
