from ouzel.cli import main

main()
