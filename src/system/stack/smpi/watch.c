/* Linked into a program for SimGrid, with --wrap for each function that is defined here as __wrap_NAME.
 * Each rank keeps its slot in the file "rank-states" up to date; `run/simgrid_ranks.rs` reads it. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOT = 16384, CHANNELS = 16, CALLS = 16, OPERATIONS = 8, REQUESTS = 1024, ANY = -1 };

/* A communicator or a window, and how often this rank has entered each collective call on it. */
typedef struct {
    void *handle;
    uint64_t id;
    const char *name, *calls[CALLS];
    int rank, size, made, entered[CALLS];
} channel;

typedef struct {
    const char *kind, *call;
    channel *on;
    int peer, tag, nth;
} operation;

static char *slot;
static channel channels[CHANNELS];
static struct {
    MPI_Request request;
    operation op;
} requests[REQUESTS];

/* What doesn't fit is left out, which costs only detail in the report. */
static channel *find(void *handle) {
    for (channel *c = channels; c < channels + CHANNELS; c++)
        if (c->handle == handle)
            return c;
    return NULL;
}

static void add(void *handle, MPI_Comm comm, channel *parent, const char *name) {
    channel *c = find(handle) ? find(handle) : find(NULL);
    uint64_t id = parent ? parent->id * 1000003 + ++parent->made : comm == MPI_COMM_SELF ? 2 : 1;
    if (!c || comm == MPI_COMM_NULL)
        return;
    MPI_Group group, world;
    int first = 0, leader = 0;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, 1, &first, world, &leader);
    *c = (channel){.handle = handle, .id = id * 1000003 + leader, .name = name};
    PMPI_Comm_rank(comm, &c->rank);
    PMPI_Comm_size(comm, &c->size);
}

static operation message(const char *kind, const char *call, MPI_Comm comm, int peer, int tag) {
    return (operation){kind, call, find(comm), peer < 0 ? ANY : peer, tag < 0 ? ANY : tag, 0};
}

static operation collective(const char *kind, const char *call, void *handle, int root) {
    operation op = {kind, call, find(handle), root, ANY, 0};
    for (int i = 0; op.on && i < CALLS && !op.nth; i++)
        if (!op.on->calls[i] || strcmp(op.on->calls[i], call) == 0)
            op.on->calls[i] = call, op.nth = ++op.on->entered[i];
    return op;
}

/* The slot is a letter for the rank's state, and then lines: a code and a call, operations, channels. */
static void show(char state, int code, const char *call, const operation *ops, int n) {
    if (!slot)
        return;
    char *end = slot + sprintf(slot, "%c%d %s\n", state, code, call);
    for (const operation *op = ops; op < ops + n; op++)
        if (op->on)
            end += sprintf(end, "op %s %s %llu %d %d %d\n", op->kind, op->call,
                           (unsigned long long)op->on->id, op->peer, op->tag, op->nth);
    for (const channel *c = channels; c < channels + CHANNELS; c++) {
        if (c->handle)
            end += sprintf(end, "on %llu %d %d %s\n", (unsigned long long)c->id, c->rank, c->size, c->name);
        for (int i = 0; c->handle && i < CALLS && c->calls[i]; i++)
            end += sprintf(end, "entered %s %d\n", c->calls[i], c->entered[i]);
    }
}

static int leave(int result) {
    if (slot)
        *slot = 'R';
    return result;
}

static int post(int result, const MPI_Request *request, operation op) {
    size_t at = (uintptr_t)*request / 16 % REQUESTS;
    requests[at].request = *request, requests[at].op = op;
    return result;
}

static void await(const char *call, const MPI_Request *pending, int count) {
    operation ops[OPERATIONS];
    int n = 0;
    for (int i = 0; i < count && n < OPERATIONS; i++) {
        size_t at = (uintptr_t)pending[i] / 16 % REQUESTS;
        if (pending[i] != MPI_REQUEST_NULL && requests[at].request == pending[i])
            ops[n++] = requests[at].op;
    }
    show('W', 0, call, ops, n);
}

#define BOTH(name, parameters, ...)                                                                \
    int __real_MPI_##name parameters, __real_PMPI_##name parameters;                               \
    static int wrap_##name(int(*real) parameters, LIST parameters) { __VA_ARGS__ }
#define LIST(...) __VA_ARGS__
#define EXPORT(name, parameters, arguments)                                                        \
    int __wrap_MPI_##name parameters { return wrap_##name(__real_MPI_##name, LIST arguments); }    \
    int __wrap_PMPI_##name parameters { return wrap_##name(__real_PMPI_##name, LIST arguments); }
#define WRAP(name, parameters, arguments, ...)                                                     \
    BOTH(name, parameters, const char *call = "MPI_" #name; (void)call; __VA_ARGS__)               \
    EXPORT(name, parameters, arguments)
#define BLOCKS(name, parameters, arguments, what)                                                  \
    WRAP(name, parameters, arguments, operation op = what; show('W', 0, call, &op, 1);             \
         return leave(real arguments);)
#define POSTS(name, parameters, arguments, what)                                                   \
    WRAP(name, parameters, arguments, return post(real arguments, request, what);)
#define MAKES(name, parameters, arguments, members, what)                                          \
    WRAP(name, parameters, arguments, operation op = collective("Handshake", call, comm, ANY);     \
         show('W', 0, call, &op, 1); int result = real arguments;                                  \
         if (result == MPI_SUCCESS) add(*made, members, op.on, what " from MPI_" #name);           \
         return leave(result);)
#define ITEMS int n, MPI_Datatype t
#define TO const void *b, ITEMS, int peer, int tag, MPI_Comm comm
#define FROM void *b, ITEMS, int peer, int tag, MPI_Comm comm
#define BUFFERS const void *a, ITEMS, void *b, int m, MPI_Datatype u
#define TERMS const void *a, void *b, ITEMS, MPI_Op o
#define FULL collective(n > 0 ? "Full" : "Loose", call, comm, ANY)
#define ROOTED collective("Loose", call, comm, root)

BLOCKS(Send, (TO), (b, n, t, peer, tag, comm), message("Send", call, comm, peer, tag))
BLOCKS(Ssend, (TO), (b, n, t, peer, tag, comm), message("SynchronousSend", call, comm, peer, tag))
BLOCKS(Recv, (FROM, MPI_Status *s), (b, n, t, peer, tag, comm, s), message("Receive", call, comm, peer, tag))
POSTS(Isend, (TO, MPI_Request *request), (b, n, t, peer, tag, comm, request), message("Send", call, comm, peer, tag))
POSTS(Issend, (TO, MPI_Request *request), (b, n, t, peer, tag, comm, request), message("SynchronousSend", call, comm, peer, tag))
POSTS(Irecv, (FROM, MPI_Request *request), (b, n, t, peer, tag, comm, request), message("Receive", call, comm, peer, tag))
WRAP(Wait, (MPI_Request *r, MPI_Status *s), (r, s), await(call, r, 1); return leave(real(r, s));)
WRAP(Waitall, (int n, MPI_Request *r, MPI_Status *s), (n, r, s), await(call, r, n); return leave(real(n, r, s));)
BLOCKS(Barrier, (MPI_Comm comm), (comm), collective("Full", call, comm, ANY))
BLOCKS(Bcast, (void *b, ITEMS, int root, MPI_Comm comm), (b, n, t, root, comm), ROOTED)
BLOCKS(Gather, (BUFFERS, int root, MPI_Comm comm), (a, n, t, b, m, u, root, comm), ROOTED)
BLOCKS(Scatter, (BUFFERS, int root, MPI_Comm comm), (a, n, t, b, m, u, root, comm), ROOTED)
BLOCKS(Reduce, (TERMS, int root, MPI_Comm comm), (a, b, n, t, o, root, comm), ROOTED)
BLOCKS(Allgather, (BUFFERS, MPI_Comm comm), (a, n, t, b, m, u, comm), FULL)
BLOCKS(Alltoall, (BUFFERS, MPI_Comm comm), (a, n, t, b, m, u, comm), FULL)
BLOCKS(Allreduce, (TERMS, MPI_Comm comm), (a, b, n, t, o, comm), FULL)
BLOCKS(Win_fence, (int a, MPI_Win w), (a, w), collective("Handshake", call, w, ANY))
BLOCKS(Win_free, (MPI_Win *w), (w), collective("Handshake", call, *w, ANY))
MAKES(Comm_split, (MPI_Comm comm, int c, int k, MPI_Comm *made), (comm, c, k, made), *made, "a communicator")
MAKES(Comm_split_type, (MPI_Comm comm, int c, int k, MPI_Info i, MPI_Comm *made), (comm, c, k, i, made), *made, "a communicator")
MAKES(Win_allocate, (MPI_Aint n, int u, MPI_Info i, MPI_Comm comm, void *b, MPI_Win *made), (n, u, i, comm, b, made), comm, "a window")
WRAP(Abort, (MPI_Comm comm, int code), (comm, code), show('A', code, call, NULL, 0); return real(comm, code);)

WRAP(Init, (int *argc, char ***argv), (argc, argv),
    int result = real(argc, argv), rank, file = open("rank-states", O_RDWR);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    off_t start = (off_t)SLOT * rank, within = start % getpagesize();
    char *page = mmap(NULL, within + SLOT, PROT_READ | PROT_WRITE, MAP_SHARED, file, start - within);
    close(file);
    slot = page == MAP_FAILED ? NULL : page + within;
    add(MPI_COMM_WORLD, MPI_COMM_WORLD, NULL, "MPI_COMM_WORLD");
    add(MPI_COMM_SELF, MPI_COMM_SELF, NULL, "MPI_COMM_SELF");
    show('R', 0, call, NULL, 0);
    return result;)

int __real_MPI_Finalize(void);
int __wrap_MPI_Finalize(void) {
    show('F', 0, "MPI_Finalize", NULL, 0);
    return __real_MPI_Finalize();
}

/* All ranks are one process, so the one that ends it, or itself, has to say so. */
void __real_smpi_exit(int);
void __wrap_smpi_exit(int code) {
    show('X', code, "exit", NULL, 0);
    __real_smpi_exit(code);
}

void __real_abort(void);
void __wrap_abort(void) {
    show('S', 6, "abort", NULL, 0);
    __real_abort();
}

int __real_raise(int);
int __wrap_raise(int signal) {
    show('S', signal, "raise", NULL, 0);
    return __real_raise(signal);
}
