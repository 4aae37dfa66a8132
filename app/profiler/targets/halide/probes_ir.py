"""The native half of `probes.py`.

A thread's record keeps the code of its open block in `lineage`, and that block's value in `batch`.
"""

PROBES = """
; The pipeline, the code of its first block, the number of records, their threads, the records, and
; a row for each closure.
%State = type {ptr, i64, i64, ptr, ptr, ptr}
%Row = type {ptr, i64, i64, i64}  ; a closure, and the codes of its tasks, its fork and what follows
%Task = type {ptr, ptr, ptr, ptr, i32, i32, i32, i32, i8}  ; halide_parallel_task_t
%Wrapped = type {ptr, ptr}  ; a Row, and the closure's own argument
%Open = type {i64, i64}

@state = global %State zeroinitializer

declare i64 @pthread_self()
declare void @ls_event(ptr, i64, i64)
declare i32 @halide_do_par_for(ptr, ptr, i32, i32, ptr)
declare i32 @halide_do_parallel_tasks(ptr, i32, ptr, ptr)

; A thread takes the first free record when it first needs one. Null if none is left.
define internal ptr @this_thread() {
start:
  %state = load %State, ptr @state
  %count = extractvalue %State %state, 2
  %ids = extractvalue %State %state, 3
  %records = extractvalue %State %state, 4
  %self = call i64 @pthread_self()
  br label %look
look:
  %index = phi i64 [0, %start], [%next, %other]
  %id.at = getelementptr i64, ptr %ids, i64 %index
  %id = load atomic i64, ptr %id.at monotonic, align 8
  %mine = icmp eq i64 %id, %self
  br i1 %mine, label %found, label %check
check:
  %free = icmp eq i64 %id, 0
  br i1 %free, label %claim, label %other
claim:
  %swap = cmpxchg ptr %id.at, i64 0, i64 %self monotonic monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %found, label %other
other:
  %next = add i64 %index, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %look, label %none
found:
  %thread = element Thread %records, %index
  ret ptr %thread
none:
  ret ptr null
}

; Ends the thread's open block and begins another. A code of 0 is none. Returns the one that ended.
define internal %Open @switch_to(i64 %code, i64 %value) {
  %thread = call ptr @this_thread()
  %unknown = icmp eq ptr %thread, null
  br i1 %unknown, label %ignore, label %swap
swap:
  %code.at = field Thread.lineage %thread
  %value.at = field Thread.batch %thread
  %old.code = load i64, ptr %code.at
  %old.value = load i64, ptr %value.at
  store i64 %code, ptr %code.at
  store i64 %value, ptr %value.at
  %was.open = icmp ne i64 %old.code, 0
  br i1 %was.open, label %close, label %closed
close:
  %closing = or i64 %old.code, 1
  call void @ls_event(ptr %thread, i64 %closing, i64 0)
  br label %closed
closed:
  %opens = icmp ne i64 %code, 0
  br i1 %opens, label %open, label %done
open:
  call void @ls_event(ptr %thread, i64 %code, i64 %value)
  br label %done
done:
  %half = insertvalue %Open poison, i64 %old.code, 0
  %old = insertvalue %Open %half, i64 %old.value, 1
  ret %Open %old
ignore:
  ret %Open zeroinitializer
}

define internal ptr @row_of(ptr %closure) {
start:
  %state = load %State, ptr @state
  %first = extractvalue %State %state, 5
  br label %look
look:
  %row = phi ptr [%first, %start], [%next, %look]
  %next = getelementptr %Row, ptr %row, i64 1
  %own = load ptr, ptr %row
  %same = icmp eq ptr %own, %closure
  br i1 %same, label %found, label %look
found:
  ret ptr %row
}

; Logs one end of an outermost parallel loop, which thread 0 starts.
define internal void @mark_fork(ptr %row, i64 %is.end) {
  %codes = load %Row, ptr %row
  %fork = extractvalue %Row %codes, 2
  %outermost = icmp ne i64 %fork, 0
  br i1 %outermost, label %log, label %done
log:
  %thread = call ptr @this_thread()
  %code = or i64 %fork, %is.end
  call void @ls_event(ptr %thread, i64 %code, i64 0)
  br label %done
done:
  ret void
}

define internal %Open @fork(ptr %row) {
  %open = call %Open @switch_to(i64 0, i64 0)
  call void @mark_fork(ptr %row, i64 0)
  ret %Open %open
}

define internal void @join(ptr %row, %Open %open) {
  call void @mark_fork(ptr %row, i64 1)
  %codes = load %Row, ptr %row
  %after = extractvalue %Row %codes, 3
  %former = extractvalue %Open %open, 0
  %value = extractvalue %Open %open, 1
  %outermost = icmp ne i64 %after, 0
  %code = select i1 %outermost, i64 %after, i64 %former
  call %Open @switch_to(i64 %code, i64 %value)
  ret void
}

; Begins a task's block. Returns the closure, and its argument.
define internal {ptr, ptr} @begin(ptr %wrapped, i32 %index) {
  %both = load %Wrapped, ptr %wrapped
  %row = extractvalue %Wrapped %both, 0
  %argument = extractvalue %Wrapped %both, 1
  %codes = load %Row, ptr %row
  %closure = extractvalue %Row %codes, 0
  %code = extractvalue %Row %codes, 1
  %value = sext i32 %index to i64
  call %Open @switch_to(i64 %code, i64 %value)
  %half = insertvalue {ptr, ptr} poison, ptr %closure, 0
  %pair = insertvalue {ptr, ptr} %half, ptr %argument, 1
  ret {ptr, ptr} %pair
}

define internal i32 @task(ptr %context, i32 %index, ptr %wrapped) {
  %pair = call {ptr, ptr} @begin(ptr %wrapped, i32 %index)
  %closure = extractvalue {ptr, ptr} %pair, 0
  %argument = extractvalue {ptr, ptr} %pair, 1
  %status = call i32 %closure(ptr %context, i32 %index, ptr %argument)
  call %Open @switch_to(i64 0, i64 0)
  ret i32 %status
}

define internal i32 @loop_task(ptr %context, i32 %min, i32 %extent, ptr %wrapped, ptr %parent) {
  %pair = call {ptr, ptr} @begin(ptr %wrapped, i32 %min)
  %closure = extractvalue {ptr, ptr} %pair, 0
  %argument = extractvalue {ptr, ptr} %pair, 1
  %status = call i32 %closure(ptr %context, i32 %min, i32 %extent, ptr %argument, ptr %parent)
  call %Open @switch_to(i64 0, i64 0)
  ret i32 %status
}

define internal void @wrap(ptr %wrapped, ptr %closure, ptr %argument) {
  %row = call ptr @row_of(ptr %closure)
  %half = insertvalue %Wrapped poison, ptr %row, 0
  %both = insertvalue %Wrapped %half, ptr %argument, 1
  store %Wrapped %both, ptr %wrapped
  ret void
}

define i32 @par_for(ptr %context, ptr %closure, i32 %min, i32 %extent, ptr %argument) {
  %wrapped = alloca %Wrapped
  call void @wrap(ptr %wrapped, ptr %closure, ptr %argument)
  %row = load ptr, ptr %wrapped
  %open = call %Open @fork(ptr %row)
  %status = call i32 @halide_do_par_for(ptr %context, ptr @task, i32 %min, i32 %extent,
                                        ptr %wrapped)
  call void @join(ptr %row, %Open %open)
  ret i32 %status
}

define i32 @parallel_tasks(ptr %context, i32 %count, ptr %tasks, ptr %parent) {
start:
  %copies = alloca %Task, i32 %count
  %wrappers = alloca %Wrapped, i32 %count
  br label %copy
copy:
  %index = phi i32 [0, %start], [%next, %copy]
  %from = getelementptr %Task, ptr %tasks, i32 %index
  %to = getelementptr %Task, ptr %copies, i32 %index
  %wrapped = getelementptr %Wrapped, ptr %wrappers, i32 %index
  %task = load %Task, ptr %from
  %closure = extractvalue %Task %task, 0
  %argument = extractvalue %Task %task, 1
  call void @wrap(ptr %wrapped, ptr %closure, ptr %argument)
  %half = insertvalue %Task %task, ptr @loop_task, 0
  %whole = insertvalue %Task %half, ptr %wrapped, 1
  store %Task %whole, ptr %to
  %next = add i32 %index, 1
  %again = icmp slt i32 %next, %count
  br i1 %again, label %copy, label %run
run:
  %row = load ptr, ptr %wrappers
  %open = call %Open @fork(ptr %row)
  %status = call i32 @halide_do_parallel_tasks(ptr %context, i32 %count, ptr %copies, ptr %parent)
  call void @join(ptr %row, %Open %open)
  ret i32 %status
}

define i32 @probed_argv(ptr %table) {
  %state = load %State, ptr @state
  %argv = extractvalue %State %state, 0
  %first = extractvalue %State %state, 1
  call %Open @switch_to(i64 %first, i64 0)
  %status = call i32 %argv(ptr %table)
  call %Open @switch_to(i64 0, i64 0)
  ret i32 %status
}
"""
