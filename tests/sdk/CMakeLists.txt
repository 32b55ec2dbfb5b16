hcomm_add_folders(base core diag headers reduce stage tools)
