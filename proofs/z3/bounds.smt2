; Every number here may come from a peer. `words` is the reader's address space.

(declare-const words Int)
(declare-const offset Int)
(declare-const len Int)
(declare-const part Int)
(declare-const part-len Int)
(assert (or (= words TWO32) (= words TWO64)))
(assert (and (u64 offset) (u64 len) (u64 part) (u64 part-len)))

(declare-const slots Int)
(declare-const tickets Int)
(assert (and (u32 slots) (u32 tickets)))

;; theorem: a part is located exactly when it truly lies in the mapping and the reader can address it
;; about: Extent::locate
;; twin: (part-end (+ at part-len)) => (part-end (mod (+ at part-len) TWO64))
(define-fun at () Int (|Extent::locate| words offset len part part-len))
(define-fun truly-fits () Bool
  (and (<= offset part) (<= (+ part part-len) (+ offset len)) (< (- (+ part part-len) offset) words)))
(define-fun claim () Bool (= at (ite truly-fits (- part offset) NONE)))

;; theorem: a position becomes an offset and then the same position, past 4 GiB too
;; about: Extent::part, Extent::locate
;; twin: (mod (+ offset at) TWO64) => (mod (+ offset at) TWO32)
(declare-const at Int)
(assert (and (u64 at) (u64 (+ offset len)) (<= (+ at part-len) len) (< len words)))
(define-fun claim () Bool
  (= at (|Extent::locate| words offset len (|Extent::part| offset len at part-len) part-len)))

;; theorem: an access goes ahead exactly when its true end is within the mapping
;; about: Mapping::range
;; twin: (and (< (+ at len) words) => (and
(assert (and (< part words) (< part-len words) (< len words)))
(define-fun claim () Bool (= (|Mapping::range| words part part-len len) (<= (+ part part-len) len)))

;; theorem: a 32-bit process can lay out any half that it accepts, with no overflow
;; about: Geometry::new, Geometry::slot_at
;; twin: (within 1 slots 65536) => (<= 1 slots)
(assert (|Geometry::new| slots tickets))
(define-fun claim () Bool (and (< (|Geometry::slot_at| tickets slots) (div TWO32 2)) (u32 (* slots 95))))

;; theorem: no ticket names a word outside the acknowledgements
;; about: Geometry::ack_at, Geometry::slot_at
;; twin: (< index tickets) => (<= index tickets)
(declare-const index Int)
(assert (and (|Geometry::new| slots tickets) (within 0 index 65535)))
(define-fun at () Int (|Geometry::ack_at| tickets index))
(define-fun claim () Bool
  (or (= at NONE) (and (= (mod at 4) 0) (within 256 at (- (|Geometry::slot_at| tickets 0) 4)))))

;; theorem: an entry of any accepted length fits its slots, and those fit the ring
;; about: Slot::span, Geometry::max_payload, Geometry::max_span
;; twin: (- len 48)) 59) => (- len 48)) 60)
(assert (and (|Geometry::new| slots tickets) (<= len (|Geometry::max_payload| slots))))
(define-fun span () Int (|Slot::span| len))
(define-fun claim () Bool
  (and (<= len (+ 48 (* 60 (- span 1)))) (<= 1 span (|Geometry::max_span| slots) slots)))
