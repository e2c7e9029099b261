; The Rust functions that the theorems are about, each under its Rust name. tests/agreement.rs
; evaluates every one of them, here and in Rust, on the same inputs.
;
; Arithmetic is over unbounded integers, with each wrap and each checked operation written out, so
; that a theorem can compare a machine's result with the true one. Packing is over bit vectors.

(define-fun TWO32 () Int 4294967296)
(define-fun TWO64 () Int 18446744073709551616)
(define-fun NONE () Int (- 1))
(define-fun within ((low Int) (n Int) (high Int)) Bool (<= low n high))
(define-fun u32 ((n Int)) Bool (and (<= 0 n) (< n TWO32)))
(define-fun u64 ((n Int)) Bool (and (<= 0 n) (< n TWO64)))
(define-fun least ((a Int) (b Int)) Int (ite (< a b) a b))
(define-fun most ((a Int) (b Int)) Int (ite (< a b) b a))

; ---- layout/cursor.rs

(define-fun |Cursor::plus| ((cursor Int) (slots Int)) Int (mod (+ cursor slots) TWO32))
(define-fun |Cursor::minus| ((cursor Int) (slots Int)) Int (mod (- cursor slots) TWO32))
(define-fun |Cursor::room| ((written Int) (read Int) (size Int)) Int
  (let ((used (mod (- written read) TWO32)))
    (ite (<= used size) (- size used) NONE)))

; ---- layout/slot.rs and layout/half.rs

(define-fun |Slot::span| ((len Int)) Int (+ 1 (div (+ (most 0 (- len 48)) 59) 60)))

(define-fun |Geometry::new| ((slots Int) (tickets Int)) Bool
  (and (within 1 slots 65536) (within 1 tickets 4096)))
(define-fun |Geometry::ack_at| ((tickets Int) (index Int)) Int
  (ite (< index tickets) (+ 256 (* 4 index)) NONE))
(define-fun |Geometry::slot_at| ((tickets Int) (index Int)) Int
  (+ (* 128 (div (+ 256 (* 4 tickets) 127) 128)) (* 64 index)))
(define-fun |Geometry::max_span| ((slots Int)) Int (most 1 (least (div slots 4) 9)))
(define-fun |Geometry::max_payload| ((slots Int)) Int
  (+ 48 (* 60 (- (|Geometry::max_span| slots) 1))))
(define-fun |Geometry::lazy_limit| ((slots Int) (wanted Int)) Int
  (let ((for-room (+ (- slots (|Geometry::max_span| slots)) 1)))
    (most 1 (least (least wanted (div (* slots 95) 100)) for-room))))

; ---- link/fifo.rs. `at` and `slot` are indices into the ring.

; How many steps of Place::next lead from `at` to `slot`.
(define-fun ahead ((size Int) (at Int) (slot Int)) Int
  (ite (<= at slot) (- slot at) (+ (- slot at) size)))
; Where `steps` of Place::next lead from `at`, within one lap.
(define-fun later ((size Int) (at Int) (steps Int)) Int
  (ite (< (+ at steps) size) (+ at steps) (- (+ at steps) size)))

(define-fun |Cursor::START| () Int 4294967294)
; The first stamp of a slot.
(define-fun |Halves::format| ((size Int) (slot Int)) Int
  (|Cursor::minus| (|Cursor::plus| |Cursor::START| slot) size))
; The room that the producer knows of after a look at `progress`. NONE ends the link.
(define-fun |Producer::refresh_room| ((size Int) (tail Int) (room Int) (progress Int)) Int
  (let ((found (|Cursor::room| tail progress size)))
    (ite (>= found room) found NONE)))
; The stamp of `slot` after a push, if it was `old` before.
(define-fun |Producer::push| ((size Int) (tail Int) (at Int) (span Int) (slot Int) (old Int)) Int
  (ite (< (ahead size at slot) span) (|Cursor::plus| tail (ahead size at slot)) old))
(define-fun |Consumer::has_entry| ((head Int) (stamp Int)) Bool (= stamp head))
; These two give the slots that have been read and not published.
(define-fun |Consumer::publish| ((unpublished Int)) Int 0)
(define-fun |Consumer::pop| ((lazy-limit Int) (unpublished Int) (span Int)) Int
  (ite (>= (+ unpublished span) lazy-limit) (|Consumer::publish| unpublished) (+ unpublished span)))

; ---- layout/extent.rs and platform/linux/memory.rs. `words` is 2^32 or 2^64.

; The offset of the part.
(define-fun |Extent::part| ((offset Int) (len Int) (at Int) (part-len Int)) Int
  (let ((end (+ at part-len)))
    (ite (and (u64 end) (<= end len) (u64 (+ offset at))) (mod (+ offset at) TWO64) NONE)))
; The position of the part.
(define-fun |Extent::locate| ((words Int) (offset Int) (len Int) (part Int) (part-len Int)) Int
  (let ((at (- part offset)))
    (let ((part-end (+ at part-len)))
      (ite (and (u64 at) (u64 part-end) (<= part-end len) (< part-end words)) at NONE))))
; Whether the access goes ahead.
(define-fun |Mapping::range| ((words Int) (at Int) (len Int) (limit Int)) Bool
  (and (< (+ at len) words) (<= (mod (+ at len) words) limit)))

; ---- layout/pack.rs. Bytes in memory are one bit vector, with the first byte lowest.

(define-fun |pack| ((value (_ BitVec 64))) (_ BitVec 64) value)
; The top bit of the result says whether there is one.
(define-fun |unpack::<u32>| ((entry (_ BitVec 64))) (_ BitVec 33)
  (ite (= ((_ extract 63 32) entry) #x00000000) (concat #b1 ((_ extract 31 0) entry)) (_ bv0 33)))
(define-fun |unpack::<u64>| ((entry (_ BitVec 64))) (_ BitVec 65) (concat #b1 entry))

; ---- The first word of a head, in layout/slot.rs.

(define-fun |Head::encode| ((form (_ BitVec 8)) (kind (_ BitVec 8)) (len (_ BitVec 16))) (_ BitVec 32)
  (bvor ((_ zero_extend 24) form)
        (bvshl ((_ zero_extend 24) kind) (_ bv8 32))
        (bvshl ((_ zero_extend 16) len) (_ bv16 32))))
; Form, kind and length, in that order.
(define-fun |Head::decode| ((control (_ BitVec 32))) (_ BitVec 32)
  (concat ((_ extract 7 0) control) ((_ extract 15 8) control) ((_ extract 31 16) control)))

; ---- layout/ticket.rs. A status is 0 or 1, and 2 stands for none.

(define-fun |Ticket::renewed| ((generation (_ BitVec 8))) (_ BitVec 8) (bvadd generation #x01))
(define-fun |Ticket::ack| ((index (_ BitVec 16)) (generation (_ BitVec 8)) (status (_ BitVec 8))) (_ BitVec 32)
  (concat status generation index))
(define-fun |Ticket::status_in| ((index (_ BitVec 16)) (generation (_ BitVec 8)) (word (_ BitVec 32))) (_ BitVec 8)
  (ite (and (= ((_ extract 15 0) word) index) (= ((_ extract 23 16) word) generation))
       (ite (= ((_ extract 31 24) word) #x00) #x00 #x01)
       #x02))
