hcomm_add_parts()
