import sys

from structprof.cli.main import main

sys.exit(main())
