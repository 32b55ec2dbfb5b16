hcomm_add_folders(hccn ofi roce socket ub)
