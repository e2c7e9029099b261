/*
 * One stream of route/reliable, over a channel that loses, duplicates and reorders.
 *
 * The channel is the set of frames under way, and a receiver takes any of them. Until it turns calm
 * it may lose or repeat any number, and timers may run out at any time. A damaged frame is a lost
 * one, and an acknowledgement that rides on data is the same as a bare one.
 *
 *   step       code                               sites
 *   send       Reliable::send, Outbox::push       none: this layer shares no memory
 *   settle     Outbox::settle
 *   time_out   Outbox::tick, Outbox::retry
 *   resend     Reliable::attend, Outbox::resent
 *   receive    Unsealing::frame, Inbox::advance, Inbox::set_aside
 *   answer     Reliable::attend, Inbox::ack
 *
 * Bounds: four frames and a window of three. The sender never gives up.
 *
 * variant: AS_SHIPPED
 * twin: NO_TIMER
 * twin: TIMER_STOPS_AT_ANY_PROGRESS
 * twin: DUPLICATE_NOT_ANSWERED
 * twin: DUPLICATE_DELIVERED
 * twin: EARLY_FRAME_ACKNOWLEDGED
 */

#include "recorded.h"

/* What tests/recorded/reliable.rs observes. An end rests when it has nothing left to do. */
#define SENDS 1
#define RESENDS 2
#define TAKES_ACK 3
#define HAS_COMPLETED 4
#define SENDER_RESTS 5
#define TAKES_DATA 6
#define DELIVERS 7
#define ANSWERS 8
#define RECEIVER_RESTS 9

#define SENDER 0
#define RECEIVER 1
#define FRAMES 4
#define WINDOW 3

/* The channel, a bit for each frame. An acknowledgement's bit is 2 * next + has_gap. */
byte data;
short acks;
bool is_calm;

mtype = { Off, Running, Resend };
byte oldest, sent; /* Outbox */
mtype timer = Off;
bool was_resent;

byte next, early;  /* Inbox */
bool owes_ack, is_urgent;
byte delivered;

#define has(set, n) (set & 1 << (n))

inline pick(set) {
    if
    :: has(set, 0) -> n = 0
    :: has(set, 1) -> n = 1
    :: has(set, 2) -> n = 2
    :: has(set, 3) -> n = 3
    :: has(set, 4) -> n = 4
    :: has(set, 5) -> n = 5
    :: has(set, 6) -> n = 6
    :: has(set, 7) -> n = 7
    :: has(set, 8) -> n = 8
    :: has(set, 9) -> n = 9
    fi
}

inline take(set) {
    pick(set);
    if
    :: set = set & ~(1 << n)
    :: !is_calm /* A duplicate stays behind. */
    fi
}

inline send() {
    observe(SENDER, SENDS, sent);
    data = data | 1 << sent;
    sent++;
    timer = (timer == Off -> Running : timer)
}

inline settle() {
    observe(SENDER, TAKES_ACK, n);
    if
    :: n / 2 >= oldest ->
       assert(n / 2 <= sent); /* A correct peer is never found corrupt. */
       if
       :: n / 2 > oldest ->
          oldest = n / 2;
          was_resent = false;
#ifdef TIMER_STOPS_AT_ANY_PROGRESS
          timer = Off
#else
          timer = (oldest == sent -> Off : Running)
#endif
       :: else
       fi;
       timer = (n % 2 && !was_resent && oldest < sent -> Resend : timer);
       assert(oldest <= delivered) /* Only what was delivered is completed. */
    :: else
    fi;
    observe(SENDER, HAS_COMPLETED, oldest);
    n = 0
}

inline resend() {
    observe(SENDER, RESENDS, oldest);
    data = data | 1 << oldest;
    timer = Running;
    was_resent = true
}

#ifdef NO_TIMER
#define time_out false
#else
#define time_out (timer == Running && (!is_calm || data == 0 && acks == 0))
#endif

active proctype Sender() provided (!is_astray) {
    byte n;
    do
    :: d_step { sent < FRAMES && sent - oldest < WINDOW -> send() }
    :: atomic { take(acks); settle() }
    :: d_step { time_out -> timer = Resend }
    :: d_step { timer == Resend -> resend() }
    :: d_step { is_recording && timer == Off -> observe(SENDER, SENDER_RESTS, 0) }
    od
}

inline deliver(frame) {
    observe(RECEIVER, DELIVERS, frame);
    assert(frame == delivered); /* Once, and in order. */
    delivered++
}

inline receive() {
    observe(RECEIVER, TAKES_DATA, n);
    if
    :: n == next ->
       owes_ack = true;
       deliver(n);
       do
       :: is_urgent = is_urgent || early != 0;
          early = early & ~(1 << next);
          next++;
          if :: has(early, next) -> deliver(next) :: else -> break fi
       od
    :: n < next ->
#if defined(DUPLICATE_DELIVERED)
       deliver(n)
#elif defined(DUPLICATE_NOT_ANSWERED)
       skip
#else
       owes_ack = true; is_urgent = true
#endif
    :: n > next ->
       assert(n - next < WINDOW);
       owes_ack = true;
       is_urgent = is_urgent || early == 0;
       early = early | 1 << n
    fi;
    n = 0
}

inline answer() {
#ifdef EARLY_FRAME_ACKNOWLEDGED
    n = 2 * (has(early, next + 1) -> next + 2 : next);
#else
    n = 2 * next + (early != 0);
#endif
    observe(RECEIVER, ANSWERS, n);
    acks = acks | 1 << n;
    n = 0;
    owes_ack = false;
    is_urgent = false
}

active proctype Receiver() provided (!is_astray) {
    byte n;
    do
    /* A poll that finds frames answers only if that is pressing, and one that finds none does. */
    :: atomic { take(data); receive() };
       if
       :: d_step { is_urgent -> answer() }
       :: !is_urgent
       :: !is_calm /* The same poll finds more. */
       fi
    :: d_step { owes_ack && (data == 0 || !is_calm) -> answer() }
    :: d_step { is_recording && !owes_ack -> observe(RECEIVER, RECEIVER_RESTS, 0) }
    od
}

/* It never blocks, so that two ends that wait for ever make a cycle. A recorded run needs no loss,
 * since a frame that is never taken looks the same. */
active proctype Channel() provided (!is_recording) {
    byte n;
    do
    :: atomic { !is_calm && data != 0 -> pick(data); data = data & ~(1 << n); n = 0 }
    :: atomic { !is_calm && acks != 0 -> pick(acks); acks = acks & ~(1 << n); n = 0 }
    :: is_calm = true
    od
}

ltl all_is_delivered_and_known_to_be { (<> is_calm) -> <>[] (delivered == FRAMES && oldest == FRAMES) }
