/*
 * Large messages, copied straight from buffer to buffer (engine/single_copy.rs).
 *
 * A message is two bytes, one for each end to copy. Any copy may fail half done, a send or a receive
 * may have a deadline, the receiver may end the link, and either end may be killed between any two
 * steps. A buffer holds garbage once its call has returned.
 *
 *   step          code                                     sites
 *   hear          Heard::invited, Heard::read              none: frames go through the FIFO
 *   begin         Outbound::advance, may_show
 *   write_share   Showing::advance
 *   give_up       Outbound::withdraw
 *   take          Intake::begin, show, finish, part, cut_short
 *   invite        Engine::accept_shown
 *   read_share    Engine::read_share
 *   decline       Intake::fall_back, Engine::read_shown
 *   answer        Outbound::send_control
 *   disconnect    Mesh::disconnect, Mesh::set_writer
 *
 * Bounds: two messages, and two receives that time out. There is always room for a frame.
 *
 * variant: AS_SHIPPED
 * twin: INVITES_DESPITE_A_DEADLINE
 * twin: LINK_ENDS_UNDER_A_WRITER
 * twin: FINISH_NOT_AWAITED
 * twin: SHOWS_BEFORE_THE_LAST_ANSWER
 * twin: DECLINES_IN_SILENCE
 */

#include "recorded.h"

/* What tests/recorded/single_copy.rs observes. First the frames that an end sends, and that it takes. */
#define BEGINS 1
#define SHOWS 2
#define SENDS_PART 3
#define ABORTS 4
#define FINISHES 5
#define INVITES 6
#define ANSWERS 7
#define TAKES 8
/* Copies. */
#define WRITES 9
#define READS 10
#define FAILS_TO_COPY 11
/* Calls. An end sleeps in one only when it has nothing left to do. */
#define HAS_SENT 12
#define RECEIVES 13
#define HAS_RECEIVED 14
#define TIMES_OUT 15
#define FINDS_PEER_GONE 16
#define SLEEPS 17
/* Ends. */
#define DISCONNECTS 18
#define LEAVES 19
#define DIES 20

#define MESSAGES 2
#define MAX_TIME_OUTS 2
#define GARBAGE 0
#define SENDER 0
#define RECEIVER 1

/* A call has no deadline, or has one. A send's may be too short for a single copy, and a receive
 * with none may name no source. */
#define NO_CALL 0
#define PATIENT 1
#define TIMED 2
#define HURRIED 3
#define FROM_ANY 4

/* The body of a READ. */
#define DONE 0
#define DECLINED 1
#define NEVER 2

mtype = { Begin, Show, Part, Abort, Finish, Invite, Read };
mtype = { Nothing, Invited, Done, Declined, Never };       /* Heard */
mtype = { Idle, Begun, Showing, InParts, Sent, Withdrawn, Aborted };
mtype = { New, Reading };                                  /* Shown, with Read */

chan forth = [10] of { mtype, byte };
chan back = [4] of { mtype, byte };
chan control = [4] of { mtype, byte }; /* What the receiver has yet to send. */
bool is_dead[2];
bool has_left[2];      /* It has said farewell, or is dead. */

byte source;           /* Every byte of the sender's buffer. */
byte buffer[2];        /* Where the receiver puts the message together. */
byte window;           /* The message whose sender may write to buffer[1], or 0. */
byte sent, delivered;  /* A bit for each message. */

/* Nothing is kept for an end that has left, which merges states. */
inline push(fifo, to, frame, body) {
    if :: !has_left[to] -> fifo!frame, body :: else fi
}

inline clear(fifo) {
    do :: fifo?_, _ :: empty(fifo) -> break od
}

byte message, call, parts; /* The send that the sender is in. */
mtype stage = Idle, heard = Declined;
bool must_write;

inline hear() {
    back?kind, value;
    if
    :: kind == Invite -> assert(heard == Nothing); heard = Invited; must_write = value
    :: kind == Read && value == DONE -> assert(heard == Invited); heard = Done
    :: else ->
       assert(heard == Nothing || heard == Invited);
       heard = (value == NEVER -> Never : Declined);
       must_write = false
    fi;
    observe(SENDER, TAKES, 0);
    kind = 0; value = 0
}

#ifdef SHOWS_BEFORE_THE_LAST_ANSWER
#define may_show (call != HURRIED && heard != Never)
#else
#define may_show (call != HURRIED && (heard == Declined || heard == Done))
#endif

inline begin() {
    if :: call = PATIENT :: call = TIMED :: call = HURRIED fi;
    message++; source = message; stage = Begun;
    push(forth, RECEIVER, Begin, message);
    observe(SENDER, BEGINS, call)
}

inline send_show(offers_to_write) {
    heard = Nothing; must_write = false; stage = Showing;
    push(forth, RECEIVER, Show, offers_to_write);
    observe(SENDER, SHOWS, offers_to_write)
}

inline write_share() {
    assert(window == message || is_dead[RECEIVER]); /* A process that is dead has no memory. */
    must_write = false;
    if
    :: buffer[1] = source; observe(SENDER, WRITES, 0)
    :: buffer[1] = GARBAGE; stage = InParts; observe(SENDER, FAILS_TO_COPY, 0)
    fi
}

inline send_part() {
    push(forth, RECEIVER, Part, source);
    parts++;
    if :: parts == 2 -> stage = Sent; sent = sent | 1 << message :: else fi;
    observe(SENDER, SENDS_PART, 0)
}

inline give_up() {
    source = GARBAGE; stage = Withdrawn
}

inline end_send() {
    source = GARBAGE; stage = Idle; call = NO_CALL; parts = 0
}

inline sender_leaves() {
    has_left[SENDER] = true;
    clear(back);
    end_send(); message = 0; heard = 0; must_write = false
}

#define is_showing (stage == Showing)

active proctype sender() provided (!is_dead[SENDER] && !is_astray) {
    byte value;
    mtype kind;

    do
    :: d_step { stage != Begun && nempty(back) -> hear() }
    :: atomic { stage == Idle && message < MESSAGES -> begin() }
    :: atomic { stage == Begun && may_show -> if :: send_show(true) :: send_show(false) fi }
    :: d_step { stage == Begun && (!may_show || has_left[RECEIVER]) -> stage = InParts }
    :: d_step { is_showing && heard != Invited && heard != Done -> stage = InParts }
    /* The receiver may leave between this look and the write. */
    :: is_showing && must_write && !has_left[RECEIVER] -> atomic { write_share() }
    /* That look fails, or a probe does. */
    :: d_step { is_showing && must_write -> stage = InParts; observe(SENDER, FAILS_TO_COPY, 0) }
    :: d_step {
           is_showing && heard == Done && !must_write ->
           push(forth, RECEIVER, Finish, 0); observe(SENDER, FINISHES, 0);
           stage = Sent; sent = sent | 1 << message
       }
    :: d_step { stage == InParts -> send_part() }
    :: d_step { stage == Sent -> end_send(); observe(SENDER, HAS_SENT, 0) }
    :: d_step { (is_showing || stage == InParts) && call != PATIENT -> give_up() }
    :: d_step {
           stage == Withdrawn ->
           push(forth, RECEIVER, Abort, 0); observe(SENDER, ABORTS, 0); stage = Aborted
       }
    :: d_step {
           stage == Aborted || stage == Withdrawn && has_left[RECEIVER] ->
           end_send(); observe(SENDER, TIMES_OUT, 0)
       }
    :: d_step {
           is_recording && (is_showing && heard == Invited && !must_write || has_left[RECEIVER]) ->
           observe(SENDER, SLEEPS, 0)
       }
    :: atomic {
           stage == Idle && message == MESSAGES || has_left[RECEIVER] ->
           observe(SENDER, LEAVES, 0); sender_leaves()
       };
       break
    od
}

byte assembly, arrived; /* The message that has begun, or 0, and how much of it is here. */
mtype shown;            /* 0 while it comes in parts. */
bool is_offered;
byte receive;           /* The call that the receiver is in. */
byte whole;             /* A bit for each message that has been delivered, and that no call has returned. */
byte time_outs;
bool may_disconnect, is_down, has_finished;

inline decline(reading) {
    if
#ifdef DECLINES_IN_SILENCE
    :: shown == New -> control!Read, reading
#else
    :: shown == New || shown == Reading -> control!Read, reading
#endif
    :: else
    fi;
    arrived = (shown == 0 -> arrived : 0);
    shown = 0; is_offered = false
}

/* It declines for good if it cannot read the sender at all. */
inline refuse() {
    if :: value = DECLINED :: value = NEVER fi;
    decline(value);
    value = 0
}

inline forget() {
    assembly = 0; arrived = 0; shown = 0; window = 0; is_offered = false;
    buffer[0] = GARBAGE; buffer[1] = GARBAGE
}

inline deliver() {
    assert(buffer[0] == assembly && buffer[1] == assembly); /* What was sent. */
    assert(delivered < 1 << assembly);                      /* Once, and in order. */
    delivered = delivered | 1 << assembly;
    whole = whole | 1 << assembly;
    forget()
}

inline take() {
    forth?kind, value;
    if
    :: kind == Begin -> assert(assembly == 0); assembly = value
    :: kind == Show -> assert(assembly != 0 && arrived == 0 && shown == 0); shown = New; is_offered = value
    :: kind == Finish ->
#ifndef FINISH_NOT_AWAITED
       assert(shown == Read);
#endif
       if :: assembly != 0 -> deliver() :: else fi
    :: kind == Abort -> decline(DECLINED); forget()
    :: kind == Part ->
       window = 0; decline(DECLINED);
       buffer[arrived] = value; arrived++;
       if :: arrived == 2 -> deliver() :: else fi
    fi;
    observe(RECEIVER, TAKES, 0);
    kind = 0; value = 0
}

#ifdef INVITES_DESPITE_A_DEADLINE
#define may_be_written (receive != FROM_ANY)
#else
#define may_be_written (receive == PATIENT)
#endif

inline invite() {
    window = (is_offered && may_be_written -> assembly : 0);
    is_offered = false;
    shown = Reading;
    control!Invite, (window != 0)
}

inline read_share() {
    buffer[arrived] = source; arrived++;
    if
    :: arrived == 2 || window != 0 ->
       observe(RECEIVER, READS, arrived);
       shown = Read; control!Read, DONE;
#ifdef FINISH_NOT_AWAITED
       if :: window == 0 -> deliver() :: else fi
#endif
    :: else
    fi
}

inline answer() {
    control?kind, value;
    push(back, SENDER, kind, value);
    if
    :: kind == Invite -> observe(RECEIVER, INVITES, value)
    :: else -> observe(RECEIVER, ANSWERS, value)
    fi;
    kind = 0; value = 0
}

inline go_down() {
    clear(forth); clear(control);
    forget(); is_down = true; may_disconnect = false; delivered = 0; sent = 0
}

/* A link whose peer has been invited to write stays until that peer has left too. */
inline disconnect() {
    has_left[RECEIVER] = true; may_disconnect = false;
#ifdef LINK_ENDS_UNDER_A_WRITER
    go_down();
#else
    if :: window == 0 -> go_down() :: else fi;
#endif
    observe(RECEIVER, DISCONNECTS, 0)
}

/* The buffer is the program's again. What it held of a message that is not whole has been moved. */
inline end_receive() {
    receive = NO_CALL; window = 0
}

#define is_linked (!has_left[RECEIVER])
#define is_waiting (receive != NO_CALL && whole == 0)
#define owes_nothing (shown != New && shown != Reading && len(control) == 0)

active proctype receiver() provided (!is_dead[RECEIVER] && !is_astray) {
    byte value;
    mtype kind;

    /* It chooses now. If it always could, fairness would make it, and that would end any deadlock. */
    if :: may_disconnect = true :: skip fi;
    do
    :: atomic {
           receive == NO_CALL ->
           if :: receive = PATIENT :: receive = FROM_ANY :: time_outs < MAX_TIME_OUTS -> receive = TIMED fi;
           observe(RECEIVER, RECEIVES, receive)
       }
    :: d_step { is_linked && nempty(forth) -> take() }
    :: d_step { shown == New && is_waiting -> invite() }
    :: d_step { shown == Reading -> read_share() }
    /* No receive has claimed the message in time, or a probe fails. */
    :: atomic { shown == New -> refuse() }
    :: atomic { shown == Reading -> buffer[arrived] = GARBAGE; refuse(); observe(RECEIVER, FAILS_TO_COPY, 0) }
    :: d_step { is_linked && nempty(control) -> answer() }
    :: d_step {
           receive != NO_CALL && whole != 0 ->
           end_receive(); observe(RECEIVER, HAS_RECEIVED, (whole & 2 -> 1 : 2)); whole = whole & whole - 1
       }
    :: d_step { is_waiting && receive == TIMED -> time_outs++; end_receive(); observe(RECEIVER, TIMES_OUT, 0) }
    :: d_step {
           is_recording && is_waiting && !is_down && (owes_nothing || has_left[SENDER]) ->
           observe(RECEIVER, SLEEPS, 0)
       }
    :: atomic { may_disconnect -> disconnect() }
    :: atomic { !is_linked && !is_down && has_left[SENDER] -> go_down() }
    :: atomic {
           is_linked && has_left[SENDER] && empty(forth) -> assert(delivered == sent);
           has_left[RECEIVER] = true; go_down(); observe(RECEIVER, LEAVES, 0)
       }
    :: d_step {
           is_waiting && is_down ->
           end_receive(); has_finished = true; time_outs = 0; observe(RECEIVER, FINDS_PEER_GONE, 0)
       };
       break
    od
}

inline kill(rank) {
    is_dead[rank] = true; has_left[rank] = true;
    observe(rank, DIES, 0)
}

active proctype fate() provided (!is_astray) {
    atomic {
        if
        :: kill(SENDER); sender_leaves()
        :: kill(RECEIVER); go_down(); has_finished = true; whole = 0; time_outs = 0; end_receive()
        :: skip
        fi
    };
    /* Time goes on, so that a deadlock is a cycle. */
    do :: skip; skip od
}

ltl both_ends_finish { <>[] (has_left[SENDER] && has_finished) }
