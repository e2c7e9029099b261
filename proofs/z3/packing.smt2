; What is packed comes back, for every value.

(declare-const narrow (_ BitVec 32))
(declare-const wide (_ BitVec 64))
(declare-const index (_ BitVec 16))
(declare-const generation (_ BitVec 8))
(declare-const status (_ BitVec 8))
(assert (bvule status #x01))

;; theorem: a 32-bit writer's value reaches both kinds of reader
;; about: pack, unpack::<u32>, unpack::<u64>
;; twin: (_ BitVec 64) value) => (_ BitVec 64) ((_ rotate_left 32) value))
(define-fun entry () (_ BitVec 64) (|pack| ((_ zero_extend 32) narrow)))
(define-fun claim () Bool (and
  (= (|unpack::<u32>| entry) (concat #b1 narrow))
  (= (|unpack::<u64>| entry) (concat #b1 #x00000000 narrow))))

;; theorem: a 64-bit writer's value arrives whole, or is refused by a reader that cannot hold it
;; about: pack, unpack::<u32>, unpack::<u64>
;; twin: (= ((_ extract 63 32) entry) #x00000000) => true
(define-fun claim () Bool (and
  (= (|unpack::<u64>| (|pack| wide)) (concat #b1 wide))
  (= (|unpack::<u32>| (|pack| wide))
     (ite (bvule wide #x00000000ffffffff) (concat #b1 ((_ extract 31 0) wide)) (_ bv0 33)))))

;; theorem: a head's form, kind and length come back
;; about: Head::encode, Head::decode
;; twin: (_ bv16 32) => (_ bv15 32)
(declare-const form (_ BitVec 8))
(declare-const kind (_ BitVec 8))
(declare-const len (_ BitVec 16))
(define-fun claim () Bool (= (|Head::decode| (|Head::encode| form kind len)) (concat form kind len)))

;; theorem: an acknowledgement brings its status back
;; about: Ticket::ack, Ticket::status_in
;; twin: (concat status generation index) => (concat generation status index)
(define-fun claim () Bool (= (|Ticket::status_in| index generation (|Ticket::ack| index generation status)) status))

;; theorem: neither a zeroed word nor the previous acknowledgement passes for the next one
;; about: Ticket::renewed, Ticket::status_in
;; twin: (bvadd generation #x01) => generation
(define-fun claim () Bool (and
  (= (|Ticket::status_in| index (|Ticket::renewed| #x00) #x00000000) #x02)
  (= (|Ticket::status_in| index (|Ticket::renewed| generation) (|Ticket::ack| index generation status)) #x02)))
