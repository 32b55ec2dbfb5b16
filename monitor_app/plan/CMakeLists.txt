hcomm_add_library(monitor_plan SOURCES plan.c plan_cost.c plan_coverage.c plan_sparse.c
                  LIBS monitor_network m)
