/*
 * Large messages, copied straight from buffer to buffer (engine/single_copy.rs).
 *
 * A message is two bytes, one for each end to copy. Any copy may fail half done, a send or a receive
 * may have a deadline, the receiver's link may fail, and either end may be killed between any two
 * steps. A buffer holds garbage once its call has returned.
 *
 *   step        code                               sites
 *   hear        Heard::invited, Heard::read        none: frames go through the FIFO
 *   sender      Showing::advance, Outbox::abandon
 *   take        Intake::show, finish, part, cut_short
 *   decline     Desk::decline
 *   receiver    Endpoint::read_shown, Posted::spill
 *
 * Bounds: two messages, and one receive of each that times out. There is always room for a frame.
 *
 * variant: AS_SHIPPED
 * twin: INVITES_DESPITE_A_DEADLINE
 * twin: INVITES_THOUGH_ITS_LINK_MAY_FAIL
 * twin: FINISH_NOT_AWAITED
 * twin: SHOWS_BEFORE_THE_LAST_ANSWER
 * twin: DECLINES_IN_SILENCE
 */

#define MESSAGES 2
#define GARBAGE 0
#define SENDER 0
#define RECEIVER 1

mtype = { Begin, Show, Part, Abort, Finish, Invite, Done, Declined, Nothing, New, Reading, Read };

chan forth = [12] of { mtype, byte };
chan back = [6] of { mtype, byte };
bool is_gone[2];
bool lives_on; /* The receiver has ended the link, and still has its memory. */

byte source;           /* Every byte of the sender's buffer. */
byte buffer[2];        /* The receiver's. */
byte window;           /* The message whose sender may write to buffer[1], or 0. */
byte sent, delivered;  /* A bit for each message. */

mtype heard = Declined;
bool is_invited;

inline hear() {
    back?kind, value;
    assert(heard == Nothing && kind != Done || heard == Invite && kind != Invite);
    is_invited = (kind == Invite -> value : is_invited && kind == Done);
    heard = kind;
    kind = 0; value = 0
}

#ifdef SHOWS_BEFORE_THE_LAST_ANSWER
#define is_settled true
#else
#define is_settled (heard == Declined || heard == Done)
#endif
#define must_write (is_invited && !has_written)

active proctype sender() provided (!is_gone[SENDER]) {
    byte message, value;
    mtype kind;
    bool has_written, has_deadline;

next:
    do
    :: atomic { hear() }
    :: message == MESSAGES || is_gone[RECEIVER] -> goto leave
    :: atomic { message < MESSAGES ->
           message++; source = message; forth!Begin, message;
           if :: has_deadline = true :: skip fi };
       break
    od;
    if
    :: atomic { is_settled ->
           if :: forth!Show, true :: forth!Show, false fi; /* Whether it offers to write. */
           heard = Nothing; is_invited = false }
    :: goto in_parts
    fi;
    do
    :: atomic { hear() }
    :: heard == Nothing || heard == Declined -> goto in_parts
    :: must_write && !is_gone[RECEIVER] ->
       /* The receiver may have left since that look. A process that is dead has no memory. */
       atomic {
           assert(window == message || is_gone[RECEIVER] && !lives_on);
           if :: buffer[1] = source; has_written = true :: buffer[1] = GARBAGE fi
       };
       if :: has_written :: else -> goto in_parts fi
    :: atomic { heard == Done && !must_write -> forth!Finish, 0; sent = sent | 1 << message }; goto returns
    :: has_deadline -> goto give_up
    :: is_gone[RECEIVER] -> goto returns
    od;
in_parts:
    forth!Part, source;
    if
    :: atomic { forth!Part, source; sent = sent | 1 << message }; goto returns
    :: has_deadline
    fi;
give_up:
    forth!Abort, 0;
returns:
    atomic { source = GARBAGE; has_written = false; has_deadline = false };
    goto next;
leave:
    is_gone[SENDER] = true
}

byte assembly, arrived; /* The message that has begun, or 0, and how much of it is here. */
mtype shown;            /* 0 while it comes in parts. */
bool may_write, is_timed, has_sends_queued;

inline decline() {
    if
#ifdef DECLINES_IN_SILENCE
    :: shown == New -> back!Declined, 0
#else
    :: shown == New || shown == Reading -> back!Declined, 0
#endif
    :: else
    fi;
    arrived = (shown == 0 -> arrived : 0);
    shown = 0; may_write = false
}

inline forget() {
    assembly = 0; arrived = 0; shown = 0; window = 0;
    buffer[0] = GARBAGE; buffer[1] = GARBAGE;
    may_write = false; is_timed = false; has_sends_queued = false
}

inline deliver() {
    assert(buffer[0] == assembly && buffer[1] == assembly); /* What was sent. */
    assert(delivered < 1 << assembly);                      /* Once, and in order. */
    delivered = delivered | 1 << assembly;
    forget()
}

inline take() {
    forth?kind, value;
    if
    :: kind == Begin -> assert(assembly == 0); assembly = value
    :: kind == Show -> assert(assembly != 0 && arrived == 0 && shown == 0); shown = New; may_write = value
    :: kind == Finish ->
#ifndef FINISH_NOT_AWAITED
       assert(shown == Read);
#endif
       if :: assembly != 0 -> deliver() :: else fi
    :: kind == Abort -> decline(); forget()
    :: kind == Part ->
       window = 0; decline();
       buffer[arrived] = value; arrived++;
       if :: arrived == 2 -> deliver() :: else fi
    fi;
    kind = 0; value = 0
}

#if defined(INVITES_DESPITE_A_DEADLINE)
#define may_invite (!has_sends_queued)
#elif defined(INVITES_THOUGH_ITS_LINK_MAY_FAIL)
#define may_invite (!is_timed)
#else
#define may_invite (!is_timed && !has_sends_queued)
#endif

active proctype receiver() provided (!is_gone[RECEIVER]) {
    byte value;
    mtype kind;

    do
    :: atomic { take() }
    :: atomic { shown == New ->
           if :: is_timed = true :: has_sends_queued = true :: skip fi;
           window = (may_write && may_invite -> assembly : 0);
           may_write = false;
           shown = Reading;
           back!Invite, (window != 0) }
    :: atomic { shown == Reading ->
           buffer[arrived] = source; arrived++;
           if
           :: arrived == 2 || window != 0 ->
              shown = Read; back!Done, 0;
#ifdef FINISH_NOT_AWAITED
              if :: window == 0 -> deliver() :: else fi
#endif
           :: else
           fi }
    /* No receive claims the message, or a read fails. */
    :: atomic { shown == New || shown == Reading -> buffer[arrived] = GARBAGE; decline() }
    :: atomic { is_timed ->
           is_timed = false; window = 0;
           if :: shown != Read -> decline() :: else fi }
    /* A queued send finds no memory, which ends the link and the receive. The process lives on. */
    :: atomic { has_sends_queued -> forget(); lives_on = true; break }
    :: atomic { is_gone[SENDER] && empty(forth) -> assert(delivered == sent); break }
    od;
    is_gone[RECEIVER] = true
}

active proctype fate() {
    atomic {
        if
        :: is_gone[SENDER] = true; source = GARBAGE
        :: is_gone[RECEIVER] = true; forget(); delivered = 0; do :: forth?_, _ :: empty(forth) -> break od
        :: skip
        fi
    };
    /* Time goes on, so that a deadlock is a cycle. */
    do :: skip; skip od
}

ltl both_ends_finish { <>[] (is_gone[SENDER] && is_gone[RECEIVER]) }
