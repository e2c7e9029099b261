; An inductive invariant of the FIFO, for every allowed size and any number of entries, and what
; follows from it. Steps are sequentially consistent: the orderings are loom's to check.
;
; The invariant speaks of every slot. It is assumed for the two slots that the argument needs, and
; proved for one that is arbitrary, so the solver meets no quantifier.

(declare-const size Int)
(declare-const wanted Int)
(assert (and (|Geometry::new| size 1) (u32 wanted)))
(define-fun lazy-limit () Int (|Geometry::lazy_limit| size wanted))
(define-fun is-span ((span Int)) Bool (within 1 span (|Geometry::max_span| size)))
(define-fun is-slot ((slot Int)) Bool (and (<= 0 slot) (< slot size)))
(define-fun cursor ((count Int)) Int (|Cursor::plus| |Cursor::START| count))

; `written` and `read` are true counts of slots, with no bound. The rest is the code's own state.
(declare-datatypes () ((Ends (ends
  (written Int) (tail Int) (tail-at Int) (room Int)
  (read Int) (head Int) (head-at Int) (unpublished Int)))))

(define-fun queued ((e Ends)) Int (- (written e) (read e)))
(define-fun published ((e Ends)) Int (- (read e) (unpublished e)))
(define-fun ends-agree ((e Ends)) Bool (and
  (= (tail e) (cursor (written e)))
  (= (head e) (cursor (read e)))
  (is-slot (head-at e))
  (= (tail-at e) (later size (head-at e) (queued e)))
  (<= 0 (queued e))
  (within 0 (unpublished e) (- lazy-limit 1))
  ; The producer's room is an underestimate.
  (within 0 (room e) (- size (- (written e) (published e))))))

(define-fun depth ((e Ends) (slot Int)) Int (ahead size (head-at e) slot))
(define-fun is-queued ((e Ends) (slot Int)) Bool (< (depth e slot) (queued e)))

; A queued slot bears this lap's cursor, and any other the last lap's.
(define-fun stamp-is-right ((e Ends) (slot Int) (stamp Int)) Bool
  (= stamp (cursor (- (+ (read e) (depth e slot)) (ite (is-queued e slot) 0 size)))))

; `spans` has an entry's span at its first slot, and 0 at its others. Entries tile the queue.
(define-fun is-boundary ((e Ends) (steps Int) (span-there Int)) Bool
  (or (= steps (queued e)) (and (< steps (queued e)) (is-span span-there))))
(define-fun tiles ((e Ends) (slot Int) (span Int) (span-after Int)) Bool
  (=> (and (is-queued e slot) (is-span span)) (is-boundary e (+ (depth e slot) span) span-after)))

; Any state in which the invariant holds, and any slot.
(declare-const now Ends)
(declare-fun stamps (Int) Int)
(declare-fun spans (Int) Int)
(declare-const slot Int)
(define-fun holds-at ((e Ends) (slot Int)) Bool (and
  (stamp-is-right e slot (stamps slot))
  (tiles e slot (spans slot) (spans (later size slot (spans slot))))))
(define-fun holds ((e Ends)) Bool
  (and (ends-agree e) (is-boundary e 0 (spans (head-at e))) (holds-at e slot)))
(assert (and (is-slot slot) (holds now) (holds-at now (head-at now))))

(define-fun has-entry () Bool (|Consumer::has_entry| (head now) (stamps (head-at now))))
(define-fun with-room ((room Int)) Ends
  (ends (written now) (tail now) (tail-at now) room (read now) (head now) (head-at now) (unpublished now)))

; Any entry for which the producer knows of room.
(declare-const span Int)
(define-fun can-push () Bool (and (is-span span) (<= span (room now))))
(define-fun pushed-stamp ((slot Int)) Int
  (|Producer::push| size (tail now) (tail-at now) span slot (stamps slot)))

;; theorem: the invariant holds in a formatted half
;; about: Halves::format, Cursor::START
;; twin: (|Cursor::minus| (|Cursor::plus| |Cursor::START| slot) size) => 0
(define-fun first () Ends (ends 0 |Cursor::START| 0 size 0 |Cursor::START| 0 0))
(define-fun claim () Bool (and
  (ends-agree first)
  (is-boundary first 0 0)
  (not (is-queued first slot))
  (stamp-is-right first slot (|Halves::format| size slot))))

;; theorem: a look at the consumer's progress, even a stale one, keeps the invariant and the link
;; about: Producer::refresh_room
;; twin: (- size used) NONE => (+ (- size used) 1) NONE
(declare-const seen Int)
(assert (within (+ (- (written now) size) (room now)) seen (published now)))
(define-fun claim () Bool
  (holds (with-room (|Producer::refresh_room| size (tail now) (room now) (cursor seen)))))

;; theorem: a push keeps the invariant
;; about: Producer::push
;; twin: (< (ahead size at slot) span) => (= at slot)
(assert can-push)
(define-fun next () Ends
  (ends (+ (written now) span) (|Cursor::plus| (tail now) span) (later size (tail-at now) span) (- (room now) span)
        (read now) (head now) (head-at now) (unpublished now)))
(define-fun pushed-span ((slot Int)) Int
  (ite (= slot (tail-at now)) span (ite (< (ahead size (tail-at now) slot) span) 0 (spans slot))))
(define-fun claim () Bool (and
  (ends-agree next)
  (is-boundary next 0 (pushed-span (head-at next)))
  (stamp-is-right next slot (pushed-stamp slot))
  (tiles next slot (pushed-span slot) (pushed-span (later size slot (pushed-span slot))))))

;; theorem: a pop keeps the invariant
;; about: Consumer::has_entry, Consumer::pop
;; twin: (>= (+ unpublished span) lazy-limit) => (= (+ unpublished span) lazy-limit)
(assert (and has-entry (= span (spans (head-at now)))))
(define-fun claim () Bool
  (holds (ends (written now) (tail now) (tail-at now) (room now)
               (+ (read now) span) (|Cursor::plus| (head now) span) (later size (head-at now) span)
               (|Consumer::pop| lazy-limit (unpublished now) span))))

;; theorem: publishing progress keeps the invariant
;; about: Consumer::publish
;; twin: ((unpublished Int)) Int 0) => ((unpublished Int)) Int (+ unpublished 1))
(define-fun claim () Bool
  (holds (ends (written now) (tail now) (tail-at now) (room now)
               (read now) (head now) (head-at now) (|Consumer::publish| (unpublished now)))))

;; theorem: a stale stamp is never taken for a fresh one, nor a fresh one missed
;; about: Consumer::has_entry
;; twin: (= stamp head) => (>= stamp head)
(define-fun claim () Bool (= has-entry (< (read now) (written now))))

;; theorem: a push writes to no unread slot, and only its last store can reach the slot being polled
;; about: Producer::push
;; twin: (< (ahead size at slot) span) => (<= (ahead size at slot) span)
(assert (and can-push (not (= (pushed-stamp slot) (stamps slot)))))
(define-fun claim () Bool
  (and (not (is-queued now slot)) (=> (= slot (head-at now)) (= slot (tail-at now)))))

;; theorem: lazy freeing cannot block both sides: with nothing to read there is room for any entry
;; about: Geometry::lazy_limit, Geometry::max_span, Producer::refresh_room
;; twin: (for-room (+ (- slots (|Geometry::max_span| slots)) 1)) => (for-room slots)
(assert (and (not has-entry) (is-span span)))
(define-fun claim () Bool
  (<= span (|Producer::refresh_room| size (tail now) (room now) (cursor (published now)))))
