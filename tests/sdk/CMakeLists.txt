hcomm_add_folders(base diag extensions headers kit reduce stage tools IF HCOMM_EVERY_PART starter)
