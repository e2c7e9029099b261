; Cursors count modulo 2^32. `written` and `read` are the true counts, which have no bound.

(declare-const written Int)
(declare-const read Int)
(declare-const size Int)
(assert (and (<= 0 read) (<= 0 written) (u32 size)))
(define-fun cursor ((count Int)) Int (mod count TWO32))

;; theorem: a cursor follows the true count across the wrap, forwards and back
;; about: Cursor::plus, Cursor::minus
;; twin: (mod (+ cursor slots) TWO32) => (least (+ cursor slots) (- TWO32 1))
(define-fun claim () Bool
  (and (= (|Cursor::plus| (cursor written) size) (cursor (+ written size)))
       (= (|Cursor::minus| (cursor (+ written size)) size) (cursor written))))

;; theorem: room is exact, wherever the wrap lies
;; about: Cursor::room
;; twin: (used (mod (- written read) TWO32)) => (used (most 0 (- written read)))
(assert (within read written (+ read size)))
(define-fun claim () Bool
  (= (|Cursor::room| (cursor written) (cursor read) size) (- size (- written read))))

;; theorem: no read cursor, however wild, gives more room than the FIFO has or takes known room away
;; about: Producer::refresh_room
;; twin: (ite (>= found room) found NONE) => found
(declare-const known Int)
(assert (within 0 known size))
(define-fun room () Int (|Producer::refresh_room| size (cursor written) known (cursor read)))
(define-fun claim () Bool (or (= room NONE) (within known room size)))
