/* Some builds of PostgreSQL, such as conda-forge's, are configured against a glibc that still had this
 * header. */
#include <locale.h>
