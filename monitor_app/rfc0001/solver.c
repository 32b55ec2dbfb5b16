#include "solver.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"
#include "mon_base.h"

#define RANK_THRESHOLD 1e-6

enum {
    CACHE_BYTES = 64 << 20,
    MOST_ROWS_PER_UNKNOWN = 8,
};

struct factoring {
    struct equation *equations;
    uint32_t equation_count;
    uint32_t unknown_count;
    double *inverse; /* of A'A, as V S^-2 V'; the row of an undetermined unknown is NaN */
};

struct solver {
    struct index_map by_shape;
    struct factoring *cache;
    uint32_t count;
    uint32_t capacity;
    size_t bytes;
    uint64_t factorings;
    struct equation *kept;
    uint32_t kept_capacity;
};

struct solver *solver_create(void)
{
    return mon_calloc(1, sizeof(struct solver));
}

static void empty_cache(struct solver *solver)
{
    for (uint32_t i = 0; i < solver->count; i++) {
        free(solver->cache[i].equations);
        free(solver->cache[i].inverse);
    }
    index_map_free(&solver->by_shape);
    solver->count = 0;
    solver->bytes = 0;
}

void solver_destroy(struct solver *solver)
{
    empty_cache(solver);
    free(solver->cache);
    free(solver->kept);
    free(solver);
}

static void invert(const double *singular, const double *vt, size_t rank, size_t n, double *inverse)
{
    for (size_t i = 0; i < n; i++) {
        double in_row_space = 0;
        for (size_t k = 0; k < rank; k++)
            in_row_space += vt[i * n + k] * vt[i * n + k];
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t k = 0; k < rank; k++)
                sum += vt[i * n + k] * vt[j * n + k] / (singular[k] * singular[k]);
            inverse[i * n + j] = in_row_space > 1 - RANK_THRESHOLD ? sum : NAN;
        }
    }
}

/* Overwrites @matrix. Returns whether it converged. */
static bool decompose(double *matrix, uint32_t row_count, uint32_t unknown_count, double *singular,
                      double *vt)
{
    lapack_int rows = (lapack_int)row_count;
    lapack_int n = (lapack_int)unknown_count;
    /* The workspace is ours, so that running out of memory cannot pass for a system without a solution. */
    double wanted = 0;
    LAPACKE_dgesvd_work(LAPACK_COL_MAJOR, 'N', 'A', rows, n, matrix, rows, singular, NULL, 1, vt, n, &wanted,
                        -1);
    double *work = mon_calloc((size_t)wanted, sizeof(*work));
    lapack_int status = LAPACKE_dgesvd_work(LAPACK_COL_MAJOR, 'N', 'A', rows, n, matrix, rows, singular, NULL,
                                            1, vt, n, work, (lapack_int)wanted);
    free(work);
    return status == 0;
}

/* A full mesh has far more equations than unknowns. A'A stays small, and has A's singular values, squared. */
static double *factor(const struct equation *equations, uint32_t equation_count, uint32_t n)
{
    bool squared = equation_count > MOST_ROWS_PER_UNKNOWN * n;
    uint32_t rows = equation_count > n && !squared ? equation_count : n;
    double *matrix = mon_calloc((size_t)rows * n, sizeof(double));
    double *vt = mon_calloc((size_t)n * n, sizeof(double));
    double *singular = mon_calloc(n, sizeof(double));
    for (uint32_t i = 0; i < equation_count; i++) {
        const size_t ends[] = {equations[i].a, equations[i].b};
        for (size_t k = 0; k < (squared ? 4 : 2); k++)
            matrix[ends[k % 2] * rows + (squared ? ends[k / 2] : i)] += 1;
    }
    bool converged = decompose(matrix, rows, n, singular, vt);
    for (uint32_t i = 0; squared && i < n; i++)
        singular[i] = sqrt(singular[i]);
    size_t rank = 0;
    while (converged && rank < n && singular[rank] > RANK_THRESHOLD * singular[0])
        rank++;
    double *inverse = mon_calloc((size_t)n * n, sizeof(double));
    invert(singular, vt, rank, n, inverse);
    free(matrix);
    free(vt);
    free(singular);
    return inverse;
}

static const double *find_inverse(struct solver *solver, uint32_t count, uint32_t n)
{
    size_t size = count * sizeof(struct equation);
    uint64_t shape = n;
    for (uint32_t i = 0; i < count; i++)
        shape = kit_scatter(shape ^ ((uint64_t)solver->kept[i].a << 32 | solver->kept[i].b << 16));
    uint32_t index = index_map_get(&solver->by_shape, shape);
    if (index != LOOKUP_NONE) {
        const struct factoring *known = &solver->cache[index];
        if (known->unknown_count == n && known->equation_count == count &&
            memcmp(known->equations, solver->kept, size) == 0)
            return known->inverse;
    }
    if (solver->bytes > CACHE_BYTES)
        empty_cache(solver);
    LOOKUP_GROW(solver->cache, solver->capacity, solver->count + 1);
    index_map_put(&solver->by_shape, shape, solver->count);
    struct factoring *made = &solver->cache[solver->count++];
    *made = (struct factoring){mon_calloc(1, size), count, n, factor(solver->kept, count, n)};
    memcpy(made->equations, solver->kept, size);
    solver->bytes += sizeof(*made) + size + sizeof(double) * n * n;
    solver->factorings++;
    return made->inverse;
}

void solver_solve(struct solver *solver, const struct equation *equations, const double *values,
                  uint32_t equation_count, double *unknowns, uint32_t unknown_count)
{
    for (uint32_t i = 0; i < unknown_count; i++)
        unknowns[i] = NAN;
    if (unknown_count > SOLVER_MAX_UNKNOWNS)
        return;
    double sums[SOLVER_MAX_UNKNOWNS] = {0};
    uint32_t count = 0;
    LOOKUP_GROW(solver->kept, solver->kept_capacity, equation_count);
    for (uint32_t i = 0; i < equation_count; i++) {
        if (!isfinite(values[i]))
            continue;
        solver->kept[count++] = equations[i];
        sums[equations[i].a] += values[i];
        sums[equations[i].b] += values[i];
    }
    if (count == 0)
        return;
    const double *inverse = find_inverse(solver, count, unknown_count);
    for (size_t i = 0; i < unknown_count; i++) {
        double sum = 0;
        for (size_t j = 0; j < unknown_count; j++)
            sum += inverse[i * unknown_count + j] * sums[j];
        unknowns[i] = isfinite(sum) ? sum : NAN;
    }
}

uint64_t solver_factorings(const struct solver *solver)
{
    return solver->factorings;
}
