# The rules at each level, for --only, less the two that take seconds of processor time. Whole runs have those.
set(table "${PROJECT_SOURCE_DIR}/sdk/abi/abi_rules.def")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
foreach(level IN ITEMS CORE STRICT)
    file(STRINGS "${table}" rows REGEX "^RULE\\([A-Z_0-9]+, \"[A-Z]+-[0-9]+\", (CORE|${level}),")
    string(REGEX MATCHALL "\"[A-Z]+-[0-9]+\"" rules "${rows}")
    list(REMOVE_ITEM rules "\"LONG-002\"" "\"MEM-009\"")
    string(REPLACE "\"" "" rules "${rules}")
    string(REPLACE ";" "," rules "${rules}")
    set(QUICK_${level}_RULES "${rules}" CACHE INTERNAL "")
endforeach()

hcomm_add_folders(conform faults info perf transports IF HCOMM_EVERY_PART guide)
