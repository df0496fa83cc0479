// A server that was built against an older glibc includes this header, which newer ones lack.
#include <locale.h>
