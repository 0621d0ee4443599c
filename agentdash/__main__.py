from agentdash.cli import main

main()
