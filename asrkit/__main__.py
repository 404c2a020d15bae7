import sys

from asrkit.bin.main import main

sys.exit(main())
