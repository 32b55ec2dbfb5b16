/* Least squares for equations of the form x[a] + x[b] = value, by SVD. Equal systems share one factoring. */
#ifndef MONITOR_SOLVER_H
#define MONITOR_SOLVER_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SOLVER_MAX_UNKNOWNS = 512
};

struct equation {
    uint32_t a;
    uint32_t b;
};

struct solver;

struct solver *solver_create(void);
void solver_destroy(struct solver *solver);

/*
 * An unknown that the equations do not determine comes out as NaN. Directions whose singular value is under
 * 1e-6 of the largest count as undetermined, which bounds the condition number. Equations whose value is not
 * finite are left out. With more than SOLVER_MAX_UNKNOWNS, everything is NaN.
 */
void solver_solve(struct solver *solver, const struct equation *equations, const double *values,
                  uint32_t equation_count, double *unknowns, uint32_t unknown_count);

/* How many systems have been factored. */
uint64_t solver_factorings(const struct solver *solver);

#endif
