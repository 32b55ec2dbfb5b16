hcomm_add_folders(hccn roce socket ub)
