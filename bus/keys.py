"""Every key and channel. A name that ends in a colon takes an id after it. Scripts get the same table as `key`."""


class Keys:
    def __init__(self, household: str) -> None:
        # The braces are a hash tag: one household stays in one Redis Cluster slot.
        home = self.prefix = f"chiefbus:{{{household}}}:"

        self.format = home + "format"  # the version of the stored data
        self.epoch = home + "epoch"  # bumped whenever who sees what may have changed
        self.quiet = home + "quiet"  # exists in Quiet Mode
        self.roster = home + "roster"  # JSON: the workers, and the brains they serve
        self.timers = home + "timers"  # sorted set: "<kind>:<id>" by due time

        self.inbox = home + "inbox"  # stream of envelopes
        self.turn = home + "turn:"  # JSON record, without words
        self.envelope = home + "envelope:"  # an open turn's words
        self.events = home + "events:"  # list of "<name> <JSON>"; an event's id is its position
        self.request = home + "request:"  # digest of a request id -> turn id
        self.receipt = home + "receipt:"  # a report's verdict, until its sender collects it
        self.report_rate = home + "report-rate"  # reports in the current minute

        self.lane = home + "lane:"  # list of a conversation's open turns
        self.ready = home + "ready:"  # list of lane heads, by "<brain>:<people, automated or suspects>"
        self.waiting = home + "waiting:"  # sorted set of a brain's admitted turns, by time

        self.conversation = home + "conversation:"  # JSON record
        self.conversations = home + "conversations"  # sorted set of all but the private ones, by last change
        self.client = home + "client:"  # client id -> conversation id
        self.rows = home + "rows:"  # hash: row number -> JSON
        self.pairs = home + "pairs:"  # sorted set of user row numbers, by the weight of the pairs before
        self.index = home + "index:"  # hash: request ids and report keys -> rows and turns
        self.reports = home + "reports"  # list of the room's latest report rows

        self.upload = home + "upload:"  # JSON record
        self.blob = home + "blob:"  # an upload's bytes
        self.uploads = home + "uploads:"  # set of a conversation's uploads

        self.dead = home + "dead"  # sorted set of dead letters, by expiry
        self.letter = home + "letter:"  # hash: about, envelope
        self.counters = home + "counters"  # hash: "<metric>:<label>:<brain>" -> total
        self.samples = home + "samples"  # list: the totals at each minute of the last day

        self.job = home + "job:"  # a scheduled job's slot, run and last outcome
        self.job_queue = home + "job-queue"  # arq's queue

        self.tokens = home + "tokens"  # hash: digest -> JSON credential
        self.pins = home + "pins"  # hash: person -> argon2 hash
        self.session = home + "session:"  # by digest: JSON credential
        self.logins = home + "logins:"  # by digest of a person: recent wrong PINs

        self.turn_bell = home + "turn-bell"  # channel: ids of the turns that have news
        self.work_bell = home + "work-bell"  # channel: names of the brains that have ready turns
