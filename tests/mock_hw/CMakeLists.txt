hcomm_add_folders(faults model run sim urma verbs rdmacm)
