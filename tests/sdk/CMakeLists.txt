hcomm_add_folders(base core diag extensions headers reduce stage tools)
