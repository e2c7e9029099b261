/*
 * Sleep and wake (link/doorbell.rs, link/mesh/arming.rs), over a stream of entries that need
 * never end.
 *
 * A producer waits for room and a consumer for an entry, in the same way. Each store lingers where
 * only its writer sees it, and may be overtaken by a later one, until a fence or chance lets it out.
 *
 *   step        code                        sites
 *   has_news    Producer::has_room          progress-read
 *               Consumer::has_entry         slot-poll
 *   publish     Producer::push              slot-publish
 *               Consumer::publish           progress-publish
 *   tell        Doorbell::must_ring         ring-fence, nap-check
 *   arm         Mesh::arm                   nap-announce, nap-fence
 *   hear        Mesh::answer_wire
 *   disarm      Mesh::disarm                nap-announce
 *
 * Bounds: a FIFO of two slots. Cursors and rings count modulo 4.
 *
 * variant: FULL_FENCES
 * variant: SLEEPER_PAYS
 * twin: NO_NAP_FENCE
 * twin: NO_RING_FENCE
 * twin: NO_LAST_LOOK
 * twin: RINGS_NOT_COUNTED
 * twin: SLEEPS_ON_A_HEARD_RING
 */

#define PRODUCER 0
#define CONSUMER 1
#define peer (1 - me)
#define SIZE 2
#define AWAKE 4 /* A nap word is this, or the number of rings heard. */
#define NEVER 5

byte own_cursor[2], cursor[2]; /* As its writer sees it, and as the peer does. */
byte own_nap[2] = AWAKE;
byte nap[2] = AWAKE;
byte rings[2];                 /* In an end's socket. */
bool event[2];                 /* Reported once, however many rings there are. */
bool waiting[2];

#define queued(written, read) ((written + 4 - read) % 4)
#define has_news \
    (me == PRODUCER -> queued(own_cursor[PRODUCER], cursor[CONSUMER]) < SIZE \
                     : cursor[PRODUCER] != own_cursor[CONSUMER])

inline drain(end) {
    d_step { cursor[end] = own_cursor[end]; nap[end] = own_nap[end] }
}

inline publish() {
    d_step { own_cursor[me] = (own_cursor[me] + 1) % 4; waiting[me] = false }
}

inline tell() {
#if !defined(SLEEPER_PAYS) && !defined(NO_RING_FENCE)
    drain(me);
#endif
    if
    :: atomic { nap[peer] != AWAKE && nap[peer] != rang_at -> rang_at = nap[peer] };
       d_step {
           cursor[me] = own_cursor[me];
           rings[peer]++;
           event[peer] = true;
           assert(rings[peer] <= 2) /* A sleeper is not rung again and again. */
       }
    :: else
    fi
}

inline arm() {
    own_nap[me] = heard;
#ifndef NO_NAP_FENCE
    drain(me);
#endif
#ifdef SLEEPER_PAYS
    drain(peer);
#endif
    may_sleep = true
}

inline hear() {
    if
    :: atomic { event[me] -> event[me] = false };
       do
       :: d_step {
              rings[me] > 0 -> rings[me]--;
#ifndef RINGS_NOT_COUNTED
              heard = (heard + 1) % 4
#endif
          }
       :: else -> break
       od;
#ifndef SLEEPS_ON_A_HEARD_RING
       may_sleep = false
#endif
    :: else
    fi
}

inline disarm() {
    d_step { own_nap[me] = AWAKE; may_sleep = false }
}

proctype End(bit me) {
    byte heard, rang_at = NEVER;
    bool may_sleep;
    do
    :: waiting[me] = true;
       do
       :: has_news -> break
       :: else ->
          arm();
          /* A poll takes events only when they are due. */
          if :: hear() :: skip fi;
          if
#ifdef NO_LAST_LOOK
          :: false
#else
          :: has_news
#endif
          :: !may_sleep
          :: else -> if :: true -> event[me] :: true /* A sleep may end for no reason. */ fi
          fi;
          disarm();
          hear()
       od;
       publish();
       tell()
    :: break /* An end may stop for good, and then hides no lost wake-up by ringing again. */
    od
}

proctype CursorBuffer(bit me) {
    do
    :: d_step { cursor[me] != own_cursor[me] -> cursor[me] = own_cursor[me] }
    od
}

proctype NapBuffer(bit me) {
    do
    :: d_step { nap[me] != own_nap[me] -> nap[me] = own_nap[me] }
    od
}

init {
    atomic {
        run End(PRODUCER); run CursorBuffer(PRODUCER); run NapBuffer(PRODUCER);
        run End(CONSUMER); run CursorBuffer(CONSUMER); run NapBuffer(CONSUMER)
    }
}

#define truly_queued queued(own_cursor[PRODUCER], own_cursor[CONSUMER])
#define misses_room (waiting[PRODUCER] && truly_queued < SIZE)
#define misses_entry (waiting[CONSUMER] && truly_queued > 0)

ltl nobody_sleeps_through_its_news { ([]<> !misses_room) && ([]<> !misses_entry) }
