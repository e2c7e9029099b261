/*
 * A link between two ranks, from the first call to its end (link/connection_manager.rs,
 * link/duplex).
 *
 * Either rank may watch the other, connect, send and finalize, in any order or not at all, and
 * either may be killed between any two steps. As on Linux, an event is reported only once.
 *
 *   step          code                        sites
 *   dial          ConnectionManager::dial
 *   hear_caller   ConnectionManager::hear_caller, admit
 *   advance       ConnectionManager::advance
 *   exchange      ConnectionManager::exchange
 *   answer_wire   Mesh::answer_wire
 *   take_events   Mesh::take_events
 *   send          Link::send                  farewell-read, slot-publish
 *   poll          Link::poll                  farewell-read, slot-poll
 *   close         Mesh::close                 farewell-publish
 *
 * Bounds: two ranks, one message each way, two calls from each open at a time, and one answer of
 * "busy" for each. Calls may be repeated without limit.
 *
 * variant: AS_SHIPPED
 * twin: BOTH_GIVE_WAY
 * twin: NEITHER_GIVES_WAY
 * twin: HANG_UP_MEANS_GONE
 * twin: HANG_UP_BEFORE_PACKET
 * twin: SPENT_EVENT_IGNORED
 * twin: FAREWELL_READ_LAST
 */

#include "recorded.h"

/* What tests/recorded/link.rs observes. First the program's calls, and what they say. After a poll
 * a link stands at 1 if it is up, and at 2 if it is down. A rank rests if it may sleep until an event. */
#define WATCHES 1
#define CONNECTS 2
#define CLOSES 3
#define DIES 4
#define STANDS 5
#define RESTS 6
/* System calls. A dial and a post have one of the outcomes below. */
#define DIALS 7
#define POSTS_HELLO 8
#define POSTS_GREETING 9
#define POSTS_REFUSAL 10
#define FETCHES_HELLO 11
#define FETCHES_GREETING 12
#define FINDS_HANG_UP 13
/* Shared memory. */
#define SENDS 14
#define LOOKS 15
#define RECEIVES 16
#define SAYS_FAREWELL 17
#define READS_FAREWELL 18

#define THROUGH 0
#define NOBODY 1
#define BUSY 2

#define peer (1 - me)
#define NO_WIRE 4

mtype = { Idle, Redial, Called, Greeting, Up, Down, Hello, Greet, Refusal };

/* Rank r dials on wires 2r and 2r + 1. Each array has an element for each rank's end. */
typedef Wire {
    bool open[2];
    bool event[2];
    mtype packet[2];
    bool is_unheard; /* In the listener's backlog, or among its callers. */
}
Wire wires[4];

mtype stage[2] = Idle;
byte wire[2] = NO_WIRE;
bool wants_link[2], retry[2], may_be_busy[2] = true;
bool leaving[2], dead[2]; /* Flags are cleared once they no longer matter, to merge states. */
bool sent[2], received[2], farewell[2], hung_up[2];

#define mine wires[wire[me]]

inline hang_up(who, w) {
    if
    :: wires[w].open[who] ->
       wires[w].open[who] = false;
       wires[w].event[who] = false;
       wires[w].packet[who] = 0;
       wires[w].event[1 - who] = wires[w].open[1 - who];
       wires[w].is_unheard = wires[w].is_unheard && w / 2 == who
    :: else
    fi
}

/* The system closes all that a process had. What only that process knew is forgotten. */
inline vanish(who) {
    d_step {
        leaving[who] = true; dead[who] = true;
        hang_up(who, 0); hang_up(who, 1); hang_up(who, 2); hang_up(who, 3);
        stage[who] = Down; wire[who] = NO_WIRE;
        wants_link[who] = false; retry[who] = false; may_be_busy[who] = false;
        received[who] = false; hung_up[who] = false
    }
}

inline drop_wire() {
    if
    :: wire[me] != NO_WIRE -> hang_up(me, wire[me]); wire[me] = NO_WIRE
    :: else
    fi
}

inline post(w, what) {
    if
    :: wires[w].open[peer] -> wires[w].packet[peer] = what; wires[w].event[peer] = true
    :: else
    fi
}

inline go_down() {
    assert(leaving[peer]);             /* A live peer is never given up. */
    assert(received[me] == sent[peer]); /* Its last message comes first. */
    drop_wire();
    stage[me] = Down;
    wants_link[me] = false; hung_up[me] = false; may_be_busy[me] = false; has_left = false
}

inline redial_soon() {
    drop_wire();
    stage[me] = Redial;
    retry[me] = true
}

#define is_free(w) (!wires[w].open[0] && !wires[w].open[1])

inline dial() {
    atomic {
        if
        :: dead[peer] -> observe(me, DIALS, NOBODY); go_down()
        :: may_be_busy[me] -> may_be_busy[me] = false; observe(me, DIALS, BUSY); redial_soon()
        :: !dead[peer] && !is_free(2 * me) && !is_free(2 * me + 1) -> redial_soon()
        :: !dead[peer] && (is_free(2 * me) || is_free(2 * me + 1)) ->
           w = (is_free(2 * me) -> 2 * me : 2 * me + 1);
           wires[w].open[0] = true;
           wires[w].open[1] = true;
           wires[w].is_unheard = true;
           observe(me, DIALS, THROUGH);
           if :: wants_link[me] -> post(w, Hello); observe(me, POSTS_HELLO, THROUGH) :: else fi;
           drop_wire();
           wire[me] = w;
           w = 0;
           stage[me] = Called
        fi
    }
}

#if defined(BOTH_GIVE_WAY)
#define gives_way true
#elif defined(NEITHER_GIVES_WAY)
#define gives_way false
#else
#define gives_way (peer < me)
#endif
#define admits \
    (stage[me] == Idle || stage[me] == Redial || stage[me] == Called && (!wants_link[me] || gives_way))

#define calls(w) (wires[w].is_unheard && wires[w].event[me])

inline hear_caller(c) {
    d_step {
        if
        :: calls(c) ->
           wires[c].event[me] = false;
           wires[c].is_unheard = false;
           if
           :: wires[c].packet[me] == Hello -> observe(me, FETCHES_HELLO, 0)
           :: else -> observe(me, FINDS_HANG_UP, 0)
           fi;
           if
           :: wires[c].packet[me] == Hello && admits ->
              wires[c].packet[me] = 0;
              drop_wire();
              wire[me] = c;
              stage[me] = Greeting;
              is_due = true
           :: wires[c].packet[me] == Hello && stage[me] == Down ->
              observe(me, POSTS_REFUSAL, (wires[c].open[peer] -> THROUGH : NOBODY));
              post(c, Refusal);
              hang_up(me, c)
           :: else -> hang_up(me, c)
           fi
        :: else
        fi
    }
}

#ifdef HANG_UP_BEFORE_PACKET
#define fetches(what) (mine.packet[me] == what && mine.open[peer])
#else
#define fetches(what) (mine.packet[me] == what)
#endif

inline answer_wire() {
    if :: !mine.open[peer] -> hung_up[me] = true; observe(me, FINDS_HANG_UP, 0) :: else fi
}

inline exchange() {
    atomic {
        if
        :: has_posted
        :: !has_posted && !mine.open[peer] -> observe(me, POSTS_GREETING, NOBODY); go_down()
        :: !has_posted && mine.open[peer] ->
           post(wire[me], Greet); has_posted = true; observe(me, POSTS_GREETING, THROUGH)
        :: !has_posted && may_be_busy[me] ->
           may_be_busy[me] = false; retry[me] = true; observe(me, POSTS_GREETING, BUSY)
        fi
    };
    d_step {
        if
        :: stage[me] == Greeting && has_posted ->
           if
           :: has_theirs || fetches(Greet) ->
              if :: !has_theirs -> observe(me, FETCHES_GREETING, 0) :: else fi;
              mine.packet[me] = 0;
              stage[me] = Up;
              wants_link[me] = true; has_posted = false; has_theirs = false; may_be_busy[me] = false;
              assert(stage[peer] != Up || leaving[peer] || wire[peer] == wire[me]); /* One link, not two. */
#ifndef SPENT_EVENT_IGNORED
              answer_wire()
#endif
           :: else -> if :: !mine.open[peer] -> observe(me, FINDS_HANG_UP, 0); go_down() :: else fi
           fi
        :: else
        fi
    }
}

inline advance() {
    if
    :: stage[me] == Redial -> dial()
    :: else ->
       d_step {
           if
           :: stage[me] == Called ->
              if
              :: fetches(Greet) ->
                 mine.packet[me] = 0; has_theirs = true; stage[me] = Greeting;
                 observe(me, FETCHES_GREETING, 0)
              :: fetches(Refusal) -> go_down()
              :: else ->
                 if
#ifdef HANG_UP_MEANS_GONE
                 :: !mine.open[peer] -> observe(me, FINDS_HANG_UP, 0); go_down()
#else
                 :: !mine.open[peer] -> observe(me, FINDS_HANG_UP, 0); redial_soon()
#endif
                 :: else
                 fi
              fi
           :: else
           fi
       };
       if :: stage[me] == Greeting -> exchange() :: else fi
    fi
}

#define has_entry (sent[peer] && !received[me])

inline read_farewell() {
    atomic { has_left = farewell[peer]; observe(me, READS_FAREWELL, has_left) }
}

inline poll() {
#ifndef FAREWELL_READ_LAST
    read_farewell();
#endif
    do
    :: d_step { has_entry -> observe(me, LOOKS, 0); received[me] = true; observe(me, RECEIVES, 0) }
    :: d_step { !has_entry -> observe(me, LOOKS, 0) }; break
    od;
#ifdef FAREWELL_READ_LAST
    read_farewell();
#endif
    atomic { if :: has_left || hung_up[me] -> go_down() :: else fi }
}

#define may_send (is_acting && stage[me] == Up && !sent[me] && !hung_up[me])

inline send() {
    d_step { may_send && !farewell[peer] -> observe(me, READS_FAREWELL, 0) };
    d_step { sent[me] = true; observe(me, SENDS, 0) }
}

inline close() {
    d_step {
        is_acting -> leaving[me] = true;
        observe(me, CLOSES, 0);
        if :: stage[me] == Up -> farewell[me] = true; observe(me, SAYS_FAREWELL, 0) :: else fi
    };
    vanish(me)
}

#define wire_has_event (wire[me] != NO_WIRE && mine.event[me])
#define has_events (retry[me] || wire_has_event || calls(2 * peer) || calls(2 * peer + 1))

inline take_events() {
    d_step {
        has_events ->
        is_due = retry[me] || wire_has_event;
        retry[me] = false;
        if
        :: wire_has_event ->
           mine.event[me] = false;
           if :: stage[me] == Up -> answer_wire() :: else fi
        :: else
        fi
    };
    /* Two callers are heard in either order. */
    if
    :: hear_caller(2 * peer); hear_caller(2 * peer + 1)
    :: calls(2 * peer) && calls(2 * peer + 1) -> hear_caller(2 * peer + 1); hear_caller(2 * peer)
    fi;
    if :: d_step { is_due -> is_due = false }; advance() :: else fi
}

#define is_unlinked (stage[me] == Idle || stage[me] == Redial || stage[me] == Called)
#define must_connect (!wants_link[me] && is_unlinked)
#define has_news (stage[me] == Up && (has_entry || farewell[peer] || hung_up[me]))

/* What changes nothing, and so matters only to a recorded run. */
inline idle() {
    if
    :: stage[me] != Idle -> observe(me, WATCHES, 0)
    :: !must_connect -> observe(me, CONNECTS, 0)
    :: may_send && farewell[peer] -> observe(me, READS_FAREWELL, 1)
    :: !has_events && !has_news -> observe(me, RESTS, 0)
    :: observe(me, STANDS, (stage[me] == Up) + 2 * (stage[me] == Down))
    fi
}

proctype Rank(bit me) provided (!is_astray) {
    byte w;
    bool is_acting = true;
    bool is_due, has_posted, has_theirs, has_polled, has_left;
    { do
    /* What the program may do. */
    :: atomic { is_acting && stage[me] == Idle -> observe(me, WATCHES, 0); dial() }
    :: atomic { is_acting && must_connect -> wants_link[me] = true; observe(me, CONNECTS, 0); dial() }
    :: send()
    :: close()
    :: d_step { is_acting -> is_acting = false; has_polled = false; may_be_busy[me] = false }

    :: take_events()
    /* A poll that finds nothing changes nothing, so the search takes at most one of those. */
    :: if
       :: has_news
       :: d_step { stage[me] == Up && is_acting && !has_polled -> has_polled = !is_recording }
       fi;
       poll()
    :: atomic { is_recording -> idle() }
    od } unless d_step {
        dead[me] ->
        is_acting = false; is_due = false; has_posted = false; has_theirs = false;
        has_polled = false; has_left = false
    }
}

inline kill(victim) {
    observe(victim, DIES, 0);
    vanish(victim)
}

/*
 * With both ranks dead there is nothing left to check, so one death is enough. This process never
 * blocks, which makes a state in which both ranks wait for ever into a cycle that Spin can find.
 */
proctype Fate() provided (!is_astray) {
    do
    :: atomic { !dead[0] && !dead[1] -> if :: kill(0) :: kill(1) fi }
    :: skip; skip /* Not yet, and perhaps never. */
    od
}

init {
    atomic { run Rank(0); run Rank(1); run Fate() }
}

/* A rank that asked for a link has one, has had its message, and has heard of a departure. */
#define is_content(r) \
    (stage[r] == Down || \
     (!wants_link[r] || stage[r] == Up) && received[r] == sent[1 - r] && (!dead[1 - r] || stage[r] == Idle))
#define all_content (is_content(0) && is_content(1))

ltl every_wait_ends { <>[] all_content }
