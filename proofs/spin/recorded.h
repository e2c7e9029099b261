/*
 * Ties a model to the code. With RECORDED defined, a search looks for a run of the model in which the
 * calls of `observe` give the events of a recorded run of the code, in order. recorded.c has that run.
 */

#ifdef RECORDED
short observed;
int event_seen;
bool is_astray;

c_decl { int is_recorded(int place, int event); }

/* Call it within the atomic step that it reports. */
inline observe(rank, kind, value) {
    event_seen = 1000 * kind + 100 * (rank) + (value);
    c_code { now.is_astray = now.is_astray || !is_recorded(now.observed++, now.event_seen); };
    event_seen = 0
}

#define is_recording true
#else
#define observe(rank, kind, value) skip
#define is_astray false
#define is_recording false
#endif
