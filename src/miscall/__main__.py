from miscall.cli import main

main()
