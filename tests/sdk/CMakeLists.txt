hcomm_add_folders(core diag headers reduce stage)
