from ddms_server.cli import main

main()
