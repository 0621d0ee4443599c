#!/usr/bin/env python
from agentdash.cli import main

if __name__ == "__main__":
    main()
