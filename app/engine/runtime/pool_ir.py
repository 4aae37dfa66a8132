"""The native half of the runtime, in LLVM IR so that it needs no C compiler.

A parallel loop is a job in one of the pool's fixed places, so a late helper never reads freed
memory. Its indices are cut into a part for each thread. A thread starts on its own part, which
keeps neighbouring rows and repeated runs in one core's cache, and then takes from the others.

A helper counts itself in and then checks that the job is still open; the owner closes the job and
then waits for the count to reach 0. While it waits it helps only jobs nested inside its own, as
its unfinished task still holds that thread's scratch memory. Owners can finish any job alone, so
a missed wake-up costs time and never a result.
"""

from __future__ import annotations

from .event_ir import event_text, tick_function
from .records import MAX_PARTS, expand_fields
from .system_ir import system_text

# A waiting thread spins, then yields as it spins, then sleeps. Yielding makes way for one of ours
# on the same core, but to another process it gives a whole time slice, so short waits avoid it.
EAGER_SPIN_NS = 30_000
WORKER_SPIN_NS = 1_000_000
OWNER_SPIN_NS = 20_000_000
WAKE_FAN_OUT = 4  # each thread that joins a job wakes this many more

_DECLARATIONS = f"""
@ls_pool = global [sizeof(Pool) x i8] zeroinitializer, align 128

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @PyThread_get_thread_native_id()
declare void @python_value(ptr, i64)
declare void @python_message(ptr, i64)
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.smin.i64(i64, i64)

define internal void @relax(i64 %waited) {{
  %eager = icmp slt i64 %waited, {EAGER_SPIN_NS}
  br i1 %eager, label %done, label %yield
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}}
"""

_CALLS = """
define void @ls_run(ptr %call) {
  %entry.at = field Call.entry %call
  %slots.at = field Call.slots %call
  %entry = load ptr, ptr %entry.at
  %slots = load ptr, ptr %slots.at
  call void %entry(ptr %call, ptr %slots)
  ret void
}

; Runs at least once, and returns the nanoseconds that all runs took.
define i64 @ls_run_timed(ptr %call, i64 %runs) {
start:
  %first.at = field Call.first_tick %call
  %last.at = field Call.last_tick %call
  %began = call i64 @nanoseconds()
  %first = call i64 TICKS()
  br label %run
run:
  %done = phi i64 [0, %start], [%more, %run]
  call void @ls_run(ptr %call)
  %more = add i64 %done, 1
  %again = icmp slt i64 %more, %runs
  br i1 %again, label %run, label %stop
stop:
  %last = call i64 TICKS()
  %ended = call i64 @nanoseconds()
  store i64 %first, ptr %first.at
  store i64 %last, ptr %last.at
  %began.at = field Call.began %call
  store i64 %began, ptr %began.at
  %took = sub i64 %ended, %began
  ret i64 %took
}

define internal i1 @is_heard(ptr %thread) {
  %call.at = field Thread.call %thread
  %call = load ptr, ptr %call.at
  %failed.at = field Call.failed %call
  %muted.at = field Call.muted %call
  %failed = load atomic i64, ptr %failed.at monotonic, align 8
  %muted = load i64, ptr %muted.at
  %either = or i64 %failed, %muted
  %heard = icmp eq i64 %either, 0
  ret i1 %heard
}

define void @ls_value(ptr %thread, i64 %bits) {
  %heard = call i1 @is_heard(ptr %thread)
  br i1 %heard, label %tell, label %done
tell:
  call void @python_value(ptr %thread, i64 %bits)
  br label %done
done:
  ret void
}

define void @ls_message(ptr %thread, i64 %index) {
  %heard = call i1 @is_heard(ptr %thread)
  br i1 %heard, label %tell, label %done
tell:
  call void @python_message(ptr %thread, i64 %index)
  br label %done
done:
  ret void
}

define void @ls_batch(ptr %thread, i64 %code) {
  %batch.at = field Thread.batch %thread
  store i64 %code, ptr %batch.at
  ret void
}
"""

_JOBS = f"""
; Runs the job's tasks until none is left.
define internal void @work(ptr %thread, ptr %job) {{
start:
  %closure.at = field Job.closure %job
  %call.at = field Job.call %job
  %lineage.at = field Job.lineage %job
  %count.at = field Job.part_count %job
  %batch.at = field Job.batch %job
  %parts = field Job.parts %job
  %task = load ptr, ptr %job
  %closure = load ptr, ptr %closure.at
  %call = load ptr, ptr %call.at
  %lineage = load atomic i64, ptr %lineage.at monotonic, align 8
  %count = load i64, ptr %count.at
  %batch = load i64, ptr %batch.at
  %failed.at = field Call.failed %call
  %own.call.at = field Thread.call %thread
  %own.lineage.at = field Thread.lineage %thread
  %index = load i64, ptr %thread
  %former = load i64, ptr %own.lineage.at
  store ptr %call, ptr %own.call.at
  store i64 %lineage, ptr %own.lineage.at
  %batched = icmp ne i64 %batch, 0
  br i1 %batched, label %open.batch, label %part
open.batch:
  call void @ls_event(ptr %thread, i64 %batch, i64 0)
  br label %part
part:
  %step = phi i64 [0, %start], [0, %open.batch], [%next.step, %next.part]
  %ran.before = phi i64 [0, %start], [0, %open.batch], [%ran, %next.part]
  %turn = add i64 %index, %step
  %which = urem i64 %turn, %count
  %next.at = element Part %parts, %which
  %end.at = field Part.end %next.at
  %end = load i64, ptr %end.at
  br label %peek
peek:
  %ran = phi i64 [%ran.before, %part], [%ran.more, %run]
  %seen = load atomic i64, ptr %next.at monotonic, align 8
  %failed = load atomic i64, ptr %failed.at monotonic, align 8
  %some = icmp slt i64 %seen, %end
  %sound = icmp eq i64 %failed, 0
  %go = and i1 %some, %sound
  br i1 %go, label %claim, label %next.part
claim:
  %claimed = atomicrmw add ptr %next.at, i64 1 monotonic
  %mine = icmp slt i64 %claimed, %end
  br i1 %mine, label %run, label %next.part
run:
  call void %task(ptr %thread, ptr %closure, i64 %claimed)
  %ran.more = add i64 %ran, 1
  br label %peek
next.part:
  %next.step = add i64 %step, 1
  %again = icmp slt i64 %next.step, %count
  br i1 %again, label %part, label %finish
finish:
  store i64 %former, ptr %own.lineage.at
  br i1 %batched, label %close.batch, label %done
close.batch:
  %closing = or i64 %batch, 1
  call void @ls_event(ptr %thread, i64 %closing, i64 %ran)
  br label %done
done:
  ret void
}}

; Wakes at most `wanted` of the sleeping workers whose index is below `threads`.
define internal void @wake(i64 %threads, i64 %wanted) {{
start:
  %sleepers.at = field Pool.sleepers @ls_pool
  %workers = field Pool.workers @ls_pool
  br label %check
check:
  %index = phi i64 [1, %start], [%next, %look], [%next, %try], [%next, %ring]
  %left = phi i64 [%wanted, %start], [%left, %look], [%left, %try], [%fewer, %ring]
  %next = add i64 %index, 1
  %sleepers = load atomic i64, ptr %sleepers.at seq_cst, align 8
  %any = icmp sgt i64 %sleepers, 0
  %allowed = icmp slt i64 %index, %threads
  %needed = icmp sgt i64 %left, 0
  %useful = and i1 %allowed, %needed
  %go = and i1 %any, %useful
  br i1 %go, label %look, label %done
look:
  %worker = element Thread %workers, %index
  %asleep.at = field Thread.asleep %worker
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %sleeping = icmp ne i64 %asleep, 0
  br i1 %sleeping, label %try, label %check
try:
  %was = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %first = icmp ne i64 %was, 0
  br i1 %first, label %ring, label %check
ring:
  atomicrmw sub ptr %sleepers.at, i64 1 seq_cst
  %alarm.at = field Thread.alarm %worker
  %alarm = load ptr, ptr %alarm.at
  call void @PyThread_release_lock(ptr %alarm)
  %fewer = sub i64 %left, 1
  br label %check
done:
  ret void
}}

; Whether the thread may work on a job, if it has to lie inside the jobs of `within`.
define internal i1 @may_join(ptr %thread, ptr %job, i64 %within) {{
  %threads.at = field Job.threads %job
  %lineage.at = field Job.lineage %job
  %index = load i64, ptr %thread
  %threads = load atomic i64, ptr %threads.at monotonic, align 8
  %lineage = load atomic i64, ptr %lineage.at monotonic, align 8
  %common = and i64 %lineage, %within
  %nested = icmp eq i64 %common, %within
  %allowed = icmp slt i64 %index, %threads
  %both = and i1 %nested, %allowed
  ret i1 %both
}}

; The place of an open job that the thread may join, or -1.
define internal i64 @find(ptr %thread, i64 %within) {{
start:
  %jobs = field Pool.jobs @ls_pool
  %open = load atomic i64, ptr @ls_pool seq_cst, align 8
  br label %check
check:
  %left = phi i64 [%open, %start], [%rest, %look]
  %none = icmp eq i64 %left, 0
  br i1 %none, label %nothing, label %look
look:
  %place = call i64 @llvm.cttz.i64(i64 %left, i1 true)
  %below = sub i64 %left, 1
  %rest = and i64 %left, %below
  %job = element Job %jobs, %place
  %fits = call i1 @may_join(ptr %thread, ptr %job, i64 %within)
  br i1 %fits, label %found, label %check
found:
  ret i64 %place
nothing:
  ret i64 -1
}}

; Joins another thread's job if there is one, and says whether there was.
define internal i1 @help(ptr %thread, i64 %within) {{
  %place = call i64 @find(ptr %thread, i64 %within)
  %found = icmp sge i64 %place, 0
  br i1 %found, label %enter, label %done
enter:
  %jobs = field Pool.jobs @ls_pool
  %job = element Job %jobs, %place
  %helpers.at = field Job.helpers %job
  %bit = shl i64 1, %place
  %others = atomicrmw add ptr %helpers.at, i64 1 seq_cst
  %open = load atomic i64, ptr @ls_pool seq_cst, align 8
  %open.bit = and i64 %open, %bit
  %still = icmp ne i64 %open.bit, 0
  %fits = call i1 @may_join(ptr %thread, ptr %job, i64 %within)
  %go = and i1 %still, %fits
  br i1 %go, label %join, label %leave
join:
  %threads.at = field Job.threads %job
  %threads = load atomic i64, ptr %threads.at monotonic, align 8
  call void @wake(i64 %threads, i64 {WAKE_FAN_OUT})
  call void @work(ptr %thread, ptr %job)
  %mask = xor i64 %bit, -1
  atomicrmw and ptr @ls_pool, i64 %mask seq_cst
  br label %leave
leave:
  atomicrmw sub ptr %helpers.at, i64 1 seq_cst
  br label %done
done:
  ret i1 %found
}}

; Takes a free place for a job, or gives -1.
define internal i64 @reserve() {{
start:
  %taken.at = field Pool.taken @ls_pool
  br label %look
look:
  %taken = load atomic i64, ptr %taken.at monotonic, align 8
  %free = xor i64 %taken, -1
  %full = icmp eq i64 %free, 0
  br i1 %full, label %nothing, label %try
try:
  %place = call i64 @llvm.cttz.i64(i64 %free, i1 true)
  %bit = shl i64 1, %place
  %with = or i64 %taken, %bit
  %swap = cmpxchg ptr %taken.at, i64 %taken, i64 %with seq_cst monotonic
  %won = extractvalue {{i64, i1}} %swap, 1
  br i1 %won, label %found, label %look
found:
  ret i64 %place
nothing:
  ret i64 -1
}}

define internal void @describe(ptr %job, ptr %thread, ptr %task, ptr %closure, i64 %min,
                               i64 %extent, i64 %threads, i64 %count, i64 %bit) {{
start:
  %own.call.at = field Thread.call %thread
  %own.lineage.at = field Thread.lineage %thread
  %own.batch.at = field Thread.batch %thread
  %call = load ptr, ptr %own.call.at
  %around = load i64, ptr %own.lineage.at
  %batch = load i64, ptr %own.batch.at
  store i64 0, ptr %own.batch.at
  %lineage = or i64 %around, %bit
  %closure.at = field Job.closure %job
  %call.at = field Job.call %job
  %threads.at = field Job.threads %job
  %lineage.at = field Job.lineage %job
  %count.at = field Job.part_count %job
  %batch.at = field Job.batch %job
  %parts = field Job.parts %job
  store ptr %task, ptr %job
  store ptr %closure, ptr %closure.at
  store ptr %call, ptr %call.at
  store atomic i64 %threads, ptr %threads.at monotonic, align 8
  store atomic i64 %lineage, ptr %lineage.at monotonic, align 8
  store i64 %count, ptr %count.at
  store i64 %batch, ptr %batch.at
  br label %cut
cut:
  %which = phi i64 [0, %start], [%next, %cut]
  %from = phi i64 [%min, %start], [%to, %cut]
  %next = add i64 %which, 1
  %scaled = mul i64 %extent, %next
  %length = udiv i64 %scaled, %count
  %to = add i64 %min, %length
  %part = element Part %parts, %which
  %end.at = field Part.end %part
  store atomic i64 %from, ptr %part monotonic, align 8
  store i64 %to, ptr %end.at
  %again = icmp slt i64 %next, %count
  br i1 %again, label %cut, label %done
done:
  ret void
}}

define internal void @await_helpers(ptr %thread, ptr %job, i64 %bit) {{
start:
  %helpers.at = field Job.helpers %job
  br label %check
check:
  %since = phi i64 [0, %start], [0, %busy], [%began, %yield], [%began, %nap]
  %helpers = load atomic i64, ptr %helpers.at seq_cst, align 8
  %alone = icmp eq i64 %helpers, 0
  br i1 %alone, label %done, label %busy
busy:
  %helped = call i1 @help(ptr %thread, i64 %bit)
  br i1 %helped, label %check, label %idle
idle:
  %now = call i64 @nanoseconds()
  %fresh = icmp eq i64 %since, 0
  %began = select i1 %fresh, i64 %now, i64 %since
  %waited = sub i64 %now, %began
  %long = icmp sgt i64 %waited, {OWNER_SPIN_NS}
  br i1 %long, label %nap, label %yield
yield:
  call void @relax(i64 %waited)
  br label %check
nap:
  call i32 @usleep(i32 50)
  br label %check
done:
  ret void
}}

define void @ls_parallel_for(ptr %thread, ptr %task, ptr %closure, i64 %min, i64 %extent) {{
  %private = alloca [sizeof(Job) x i8], align 64
  %call.at = field Thread.call %thread
  %call = load ptr, ptr %call.at
  %threads.at = field Call.threads %call
  %threads = load i64, ptr %threads.at
  %width = call i64 @llvm.smin.i64(i64 %threads, i64 %extent)
  %wide = icmp sgt i64 %width, 1
  br i1 %wide, label %reserve, label %alone
reserve:
  %place = call i64 @reserve()
  %placed = icmp sge i64 %place, 0
  br i1 %placed, label %share, label %alone
alone:
  call void @describe(ptr %private, ptr %thread, ptr %task, ptr %closure, i64 %min,
                      i64 %extent, i64 1, i64 1, i64 0)
  call void @work(ptr %thread, ptr %private)
  ret void
share:
  %jobs = field Pool.jobs @ls_pool
  %taken.at = field Pool.taken @ls_pool
  %job = element Job %jobs, %place
  %bit = shl i64 1, %place
  %mask = xor i64 %bit, -1
  %count = call i64 @llvm.smin.i64(i64 %width, i64 {MAX_PARTS})
  call void @describe(ptr %job, ptr %thread, ptr %task, ptr %closure, i64 %min,
                      i64 %extent, i64 %threads, i64 %count, i64 %bit)
  atomicrmw or ptr @ls_pool, i64 %bit seq_cst
  %others = sub i64 %width, 1
  %wanted = call i64 @llvm.smin.i64(i64 %others, i64 {WAKE_FAN_OUT})
  call void @wake(i64 %threads, i64 %wanted)
  call void @work(ptr %thread, ptr %job)
  atomicrmw and ptr @ls_pool, i64 %mask seq_cst
  call void @await_helpers(ptr %thread, ptr %job, i64 %bit)
  atomicrmw and ptr %taken.at, i64 %mask seq_cst
  ret void
}}

define ptr @ls_worker(ptr %thread) {{
start:
  %id.at = field Thread.native_id %thread
  %asleep.at = field Thread.asleep %thread
  %alarm.at = field Thread.alarm %thread
  %sleepers.at = field Pool.sleepers @ls_pool
  %alarm = load ptr, ptr %alarm.at
  %id = call i64 @PyThread_get_thread_native_id()
  store atomic i64 %id, ptr %id.at release, align 8
  br label %fresh
fresh:
  %since = call i64 @nanoseconds()
  br label %look
look:
  %helped = call i1 @help(ptr %thread, i64 0)
  br i1 %helped, label %fresh, label %idle
idle:
  %now = call i64 @nanoseconds()
  %waited = sub i64 %now, %since
  call void @relax(i64 %waited)
  %tired = icmp sgt i64 %waited, {WORKER_SPIN_NS}
  br i1 %tired, label %doze, label %look
doze:
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %place = call i64 @find(ptr %thread, i64 0)
  %missed = icmp sge i64 %place, 0
  br i1 %missed, label %rise, label %sleep
rise:
  %was = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %unrung = icmp ne i64 %was, 0
  br i1 %unrung, label %risen, label %sleep
risen:
  atomicrmw sub ptr %sleepers.at, i64 1 seq_cst
  br label %fresh
sleep:
  call i32 @PyThread_acquire_lock(ptr %alarm, i32 1)
  br label %fresh
}}
"""


def runtime_text(triple: str) -> str:
    text = expand_fields(_DECLARATIONS + _CALLS + _JOBS).replace("TICKS", tick_function(triple))
    return system_text(triple) + text + event_text(triple)
