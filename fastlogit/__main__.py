from fastlogit.cli.main import main

main()
