hcomm_add_folders(control IF HCOMM_EVERY_PART analysis operations)
