hcomm_add_folders(shm layers core)
