"""`python -m memory_node.cli` is memctl."""

import sys

from memory_node.cli.main import main

sys.exit(main())
