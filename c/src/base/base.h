/* The base layer: data structures, text, time and the system. It knows nothing of pools. */
#ifndef ANP_BASE_H
#define ANP_BASE_H

#include "buffer.h"
#include "clock.h"
#include "list.h"
#include "numbers.h"
#include "os.h"
#include "passwords.h"
#include "sorted.h"
#include "text.h"
#include "time_source.h"

#endif
