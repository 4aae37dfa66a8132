// A library that is linked ahead of libHalide, and tells Lanescope what a program does with it.
//
// libHalide calls its own functions through the dynamic linker, so a function that is defined
// here takes the place of Halide's, notes what it needs, and calls the original. It is one
// translation unit, because each one that includes Halide.h takes seconds to compile. It needs
// -fno-access-control. The other end is lanescope/programs/cpp/messages.py.

#include "Halide.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <mutex>
#include <sys/socket.h>
#include <unistd.h>
#include <unordered_map>
#include <unwind.h>
#include <utility>

using namespace Halide;
using namespace Halide::Internal;
using std::string;
using std::vector;

// Each part uses those above it.
#include "channel.h"
#include "timeline.h"
#include "sites.h"
#include "expressions.h"
#include "directives.h"
#include "pipelines.h"
#include "calls.h"
#include "generators.h"
