/* Every predefined datatype that the cards fold, with inputs for each op and the results that they
 * should give. No MPI function is used. */

#include <mpi.h>
#include <stdint.h>
#include <string.h>

enum op { SUM, PROD, MIN, MAX, LAND, LOR, LXOR, BAND, BOR, BXOR, MINLOC, MAXLOC, OPS };
enum form { SIGNED, UNSIGNED, FLOAT, TRUTH };
/* Sets of ops. */
enum {
  ARITHMETIC = 15 << SUM,
  LOGICAL = 7 << LAND,
  BITWISE = 7 << BAND,
  INDEXED = 3 << MINLOC,
  ANY_INTEGER = ARITHMETIC | BITWISE,
  C_INTEGER = ANY_INTEGER | LOGICAL
};

struct field {
  enum form form;
  int size, at;
};

/* The second field is an index or an imaginary part, if it has a size. */
struct type {
  MPI_Datatype mpi;
  int ops, extent;
  struct field first, second;
};

#define ONE(name, ops, form, size)                                                                 \
  {                                                                                                \
    MPI_##name, ops, size, {form, size, 0}, { form, 0, 0 }                                         \
  }
#define TWO(name, ops, form, size)                                                                 \
  {                                                                                                \
    MPI_##name, ops, 2 * size, {form, size, 0}, { form, size, size }                               \
  }
#define WITH_INT(name, form, size, room)                                                           \
  {                                                                                                \
    MPI_##name, INDEXED, 2 * room, {form, size, 0}, { SIGNED, 4, room }                            \
  }

static const struct type types[] = {ONE(SIGNED_CHAR, C_INTEGER, SIGNED, 1),
                                    ONE(UNSIGNED_CHAR, C_INTEGER, UNSIGNED, 1),
                                    ONE(SHORT, C_INTEGER, SIGNED, 2),
                                    ONE(UNSIGNED_SHORT, C_INTEGER, UNSIGNED, 2),
                                    ONE(INT, C_INTEGER, SIGNED, 4),
                                    ONE(UNSIGNED, C_INTEGER, UNSIGNED, 4),
                                    ONE(LONG, C_INTEGER, SIGNED, 8),
                                    ONE(UNSIGNED_LONG, C_INTEGER, UNSIGNED, 8),
                                    ONE(LONG_LONG, C_INTEGER, SIGNED, 8),
                                    ONE(UNSIGNED_LONG_LONG, C_INTEGER, UNSIGNED, 8),
                                    ONE(INT8_T, C_INTEGER, SIGNED, 1),
                                    ONE(UINT8_T, C_INTEGER, UNSIGNED, 1),
                                    ONE(INT16_T, C_INTEGER, SIGNED, 2),
                                    ONE(UINT16_T, C_INTEGER, UNSIGNED, 2),
                                    ONE(INT32_T, C_INTEGER, SIGNED, 4),
                                    ONE(UINT32_T, C_INTEGER, UNSIGNED, 4),
                                    ONE(INT64_T, C_INTEGER, SIGNED, 8),
                                    ONE(UINT64_T, C_INTEGER, UNSIGNED, 8),
                                    ONE(AINT, ANY_INTEGER, SIGNED, 8),
                                    ONE(OFFSET, ANY_INTEGER, SIGNED, 8),
                                    ONE(COUNT, ANY_INTEGER, SIGNED, 8),
                                    ONE(INTEGER, ANY_INTEGER, SIGNED, 4),
                                    ONE(INTEGER1, ANY_INTEGER, SIGNED, 1),
                                    ONE(INTEGER2, ANY_INTEGER, SIGNED, 2),
                                    ONE(INTEGER4, ANY_INTEGER, SIGNED, 4),
                                    ONE(INTEGER8, ANY_INTEGER, SIGNED, 8),
                                    ONE(FLOAT, ARITHMETIC, FLOAT, 4),
                                    ONE(DOUBLE, ARITHMETIC, FLOAT, 8),
                                    ONE(REAL, ARITHMETIC, FLOAT, 4),
                                    ONE(DOUBLE_PRECISION, ARITHMETIC, FLOAT, 8),
                                    ONE(REAL4, ARITHMETIC, FLOAT, 4),
                                    ONE(REAL8, ARITHMETIC, FLOAT, 8),
                                    TWO(C_FLOAT_COMPLEX, 1 << SUM, FLOAT, 4),
                                    TWO(C_DOUBLE_COMPLEX, 1 << SUM, FLOAT, 8),
                                    TWO(CXX_FLOAT_COMPLEX, 1 << SUM, FLOAT, 4),
                                    TWO(CXX_DOUBLE_COMPLEX, 1 << SUM, FLOAT, 8),
                                    TWO(COMPLEX, 1 << SUM, FLOAT, 4),
                                    TWO(DOUBLE_COMPLEX, 1 << SUM, FLOAT, 8),
                                    TWO(COMPLEX8, 1 << SUM, FLOAT, 4),
                                    TWO(COMPLEX16, 1 << SUM, FLOAT, 8),
                                    ONE(C_BOOL, LOGICAL, TRUTH, 1),
                                    ONE(CXX_BOOL, LOGICAL, TRUTH, 1),
                                    ONE(LOGICAL, LOGICAL, TRUTH, 4),
#ifdef MPI_LOGICAL1
                                    ONE(LOGICAL1, LOGICAL, TRUTH, 1),
                                    ONE(LOGICAL2, LOGICAL, TRUTH, 2),
                                    ONE(LOGICAL4, LOGICAL, TRUTH, 4),
                                    ONE(LOGICAL8, LOGICAL, TRUTH, 8),
#endif
                                    ONE(BYTE, BITWISE, UNSIGNED, 1),
                                    WITH_INT(SHORT_INT, SIGNED, 2, 4),
                                    WITH_INT(2INT, SIGNED, 4, 4),
                                    WITH_INT(LONG_INT, SIGNED, 8, 8),
                                    WITH_INT(FLOAT_INT, FLOAT, 4, 4),
                                    WITH_INT(DOUBLE_INT, FLOAT, 8, 8),
                                    TWO(2INTEGER, INDEXED, SIGNED, 4),
                                    TWO(2REAL, INDEXED, FLOAT, 4),
                                    TWO(2DOUBLE_PRECISION, INDEXED, FLOAT, 8)};
enum { TYPES = sizeof types / sizeof *types };

static const MPI_Op ops[OPS] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                                MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};

/* The number of the call, on which all inputs depend. */
static uint64_t serial;

static uint64_t mix(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15u;
  x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
  return x ^ x >> 32;
}

static uint64_t noise(int owner, size_t i) { return mix(serial << 40 ^ (uint64_t)owner << 32 ^ i); }

/* Floats are whole numbers, small enough that no order of folding rounds them. */
static int64_t input(struct field field, enum op op, int owner, size_t i) {
  uint64_t bits = noise(owner, i);
  int unused = 64 - 8 * field.size;
  if (LOGICAL >> op & 1 && (bits >> 8) % 16 <= i % 17)
    return 0;
  if (field.form == TRUTH)
    return 1;
  if (field.form == FLOAT && op == PROD)
    return (bits & 4 ? -1 : 1) * (bits & 1 ? 2 : 1);
  if (field.form == FLOAT)
    return (int64_t)bits >> (field.size == 4 ? 47 : 18);
  return (field.form == SIGNED ? (int64_t)bits >> unused : (int64_t)(bits >> unused)) |
         (op == PROD);
}

static int64_t apply(struct field field, enum op op, uint64_t a, uint64_t b) {
  int less = field.form == UNSIGNED ? a < b : (int64_t)a < (int64_t)b;
  const uint64_t results[] = {a + b,  a * b,    less ? a : b, less ? b : a, a && b,
                              a || b, !a != !b, a & b,        a | b,        a ^ b};
  return results[op];
}

static void store(unsigned char *item, struct field field, int64_t number) {
  float narrow = number;
  double wide = number;
  const void *real = field.size == 4 ? (void *)&narrow : (void *)&wide;
  memcpy(item + field.at, field.form == FLOAT ? real : (void *)&number, field.size);
}

/* Writes items `first` to `first + count - 1` of the fold of some ranks. The fold of a single rank
 * is that rank's input. */
static void fold(unsigned char *out, const struct type *type, enum op op, size_t first,
                 size_t count, const int *owners, int size) {
  for (size_t i = first; i < first + count; i++, out += type->extent) {
    int64_t x = 0, y = 0;
    for (int n = 0; n < size; n++) {
      int64_t a = input(type->first, op, owners[n], 2 * i);
      int64_t b = type->second.size ? input(type->second, op, owners[n], 2 * i + 1) : 0;
      /* So that values tie. */
      if (op >= MINLOC && i % 2)
        a %= 2;
      if (n > 0 && op < MINLOC)
        x = apply(type->first, op, x, a), y += b;
      else if (n == 0 || (a == x ? b < y : (a < x) == (op == MINLOC)))
        x = a, y = b;
    }
    store(out, type->first, x);
    store(out, type->second, y);
  }
}
