# Written by surface.py from a release. Never edit it.
python:
  simulation.PATROL_SETTINGS: dict
  Answer: class
  Answer.verdict: attribute
  Answer.hits: attribute
  Answer.count: attribute
  Answer.summary: attribute
  Answer.complete: attribute
  Answer.skipped: attribute
  Answer.visited: attribute
  Answer.understood: attribute
  Answer.state: attribute
  Answer.lesson: attribute
  Answer.route: attribute
  Answer.outcomes: attribute
  Answer.__init__: [verdict, hits, count, summary, complete=True, skipped=(), visited=None, understood='',
    state=None, lesson=None, route=None, outcomes=None]
  Config: class
  Consolidation: class
  Consolidation.merged: attribute
  Consolidation.summaries: attribute
  Consolidation.shed: attribute
  Consolidation.insights: attribute
  Consolidation.procedures: attribute
  Consolidation.concluded: attribute
  Consolidation.finished: attribute
  Consolidation.__init__: [merged, summaries, shed, insights, procedures, concluded, finished]
  Context: class
  Context.before: attribute
  Context.after: attribute
  Context.chain: attribute
  Context.__init__: [before, after, chain]
  Episode: class
  Episode.id: attribute
  Episode.stamp: attribute
  Episode.kind: attribute
  Episode.text: attribute
  Episode.reasoning: attribute
  Episode.rejected: attribute
  Episode.pose: attribute
  Episode.geo: attribute
  Episode.target: attribute
  Episode.extent: attribute
  Episode.subject: attribute
  Episode.state: attribute
  Episode.valid_for: attribute
  Episode.outcome: attribute
  Episode.labels: attribute
  Episode.attributes: attribute
  Episode.importance: attribute
  Episode.confidence: attribute
  Episode.valence: attribute
  Episode.pinned: attribute
  Episode.ns: attribute
  Episode.source: attribute
  Episode.links: attribute
  Episode.last_seen: attribute
  Episode.seen_count: attribute
  Episode.attachments: attribute
  Episode.__init__: [id, stamp, kind='note', text='', reasoning='', rejected=(), pose=None, geo=None,
    target=None, extent=None, subject='', state='', valid_for=None, outcome='', labels=(), attributes=<factory>,
    importance=0.5, confidence=1.0, valence=0.0, pinned=False, ns='default', source='', links=(), last_seen=0.0,
    seen_count=1, attachments=<factory>]
  Geo: class
  Geo.latitude: attribute
  Geo.longitude: attribute
  Geo.altitude: attribute
  Geo.__init__: [latitude, longitude, altitude=None]
  Hit: class
  Hit.episode: attribute
  Hit.score: attribute
  Hit.matches: attribute
  Hit.parts: attribute
  Hit.reliability: attribute
  Hit.superseded: attribute
  Hit.salience: attribute
  Hit.confidence: attribute
  Hit.__init__: [episode, score, matches, parts, reliability, superseded=False, salience=1.0, confidence='']
  InvalidInputError: class
  InvalidInputError is a MemoryNodeError: base
  InvalidInputError is a ValueError: base
  InvalidInputError is a Exception: base
  InvalidInputError is a BaseException: base
  Lesson: class
  Lesson.subject: attribute
  Lesson.failure: attribute
  Lesson.tried: attribute
  Lesson.fix: attribute
  Lesson.summary: attribute
  Lesson.procedure: attribute
  Lesson.__init__: [subject, failure, tried, fix, summary='', procedure=None]
  LimitError: class
  LimitError is a InvalidInputError: base
  LimitError is a MemoryNodeError: base
  LimitError is a ValueError: base
  LimitError is a Exception: base
  LimitError is a BaseException: base
  Link: class
  Link is a tuple: base
  Link.__new__: [type, id]
  Link.type: attribute
  Link.id: attribute
  Memory: class
  Memory.__enter__: []
  Memory.__exit__: []
  Memory.__len__: []
  Memory.amend: [id, '*', durable=True, '**fields']
  Memory.approve: [id, level, '*', bounds=None]
  Memory.ask: [question, '*', here=None, namespaces=None, k=10, reinforce=True, deadline=None]
  Memory.attachment: [id, name]
  Memory.attempts: [goal='', '*', image=None, near=None, radius=None, namespaces=None, k=10, deadline=None]
  Memory.close: []
  Memory.consolidate: []
  Memory.context: [id, '*', k=3, kinds=None]
  Memory.feedback: [id, '*', helped]
  Memory.flush: [timeout=None]
  Memory.forget: [id]
  Memory.get: [id]
  Memory.image: [id]
  Memory.lesson: [subject, '*', namespaces=None]
  Memory.nearest: [embedding, k=10, '*', space=None, near=None, radius=None, since=None, until=None, kinds=None,
    labels=None, subject=None, outcome=None, namespaces=None]
  Memory.open: [path, config=None, '*', read_only=False, clock=None]
  Memory.outcomes: [subject='', '*', place='', namespaces=None]
  Memory.procedures: [subject='', '*', failure='', namespaces=None]
  Memory.recall: [text='', '*', image=None, audio=None, like=None, embedding=None, space=None, k=10, near=None,
    radius=None, since=None, until=None, kinds=None, labels=None, subject=None, outcome=None, namespaces=None,
    order='relevance', reinforce=True, deadline=None]
  Memory.remember: [text='', '*', durable=True, '**fields']
  Memory.remember_many: [episodes, '*', durable=True]
  Memory.reminders: [here=None, '*', doing='', namespaces=None]
  Memory.route: [place, '*', namespaces=None]
  Memory.scoped: [ns, read=None]
  Memory.state: [subject, '*', at=None, namespaces=None]
  Memory.stats: []
  MemoryNodeError: class
  MemoryNodeError is a Exception: base
  MemoryNodeError is a BaseException: base
  ModelError: class
  ModelError is a MemoryNodeError: base
  ModelError is a Exception: base
  ModelError is a BaseException: base
  NotFoundError: class
  NotFoundError is a MemoryNodeError: base
  NotFoundError is a LookupError: base
  NotFoundError is a Exception: base
  NotFoundError is a BaseException: base
  Outcomes: class
  Outcomes.succeeded: attribute
  Outcomes.failed: attribute
  Outcomes.canceled: attribute
  Outcomes.by_subject: attribute
  Outcomes.by_place: attribute
  Outcomes.trend: attribute
  Outcomes.__init__: [succeeded=0, failed=0, canceled=0, by_subject=<factory>, by_place=<factory>, trend=None]
  Outcomes.success_rate: attribute
  Pose: class
  Pose.x: attribute
  Pose.y: attribute
  Pose.z: attribute
  Pose.frame: attribute
  Pose.map_id: attribute
  Pose.orientation: attribute
  Pose.__init__: [x, y, z=0.0, yaw=0.0, frame='map', '*', map_id='', orientation=None]
  Pose.yaw: attribute
  Procedure: class
  Procedure.id: attribute
  Procedure.subject: attribute
  Procedure.trigger: attribute
  Procedure.steps: attribute
  Procedure.checks: attribute
  Procedure.corrections: attribute
  Procedure.successes: attribute
  Procedure.failures: attribute
  Procedure.level: attribute
  Procedure.bounds: attribute
  Procedure.evidence: attribute
  Procedure.summary: attribute
  Procedure.__init__: [id, subject, trigger, steps, checks, corrections, successes, failures, level, bounds,
    evidence, summary]
  Route: class
  Route.place: attribute
  Route.action: attribute
  Route.poses: attribute
  Route.blocked_by: attribute
  Route.summary: attribute
  Route.__init__: [place, action, poses, blocked_by, summary='']
  State: class
  State.subject: attribute
  State.known: attribute
  State.value: attribute
  State.since: attribute
  State.previous: attribute
  State.evidence: attribute
  State.history: attribute
  State.summary: attribute
  State.__init__: [subject, known=False, value='unknown', since=None, previous='', evidence=<factory>,
    history=<factory>, summary='']
  StoreError: class
  StoreError is a MemoryNodeError: base
  StoreError is a Exception: base
  StoreError is a BaseException: base
  StoreFullError: class
  StoreFullError is a StoreError: base
  StoreFullError is a MemoryNodeError: base
  StoreFullError is a Exception: base
  StoreFullError is a BaseException: base
  TimedOutError: class
  TimedOutError is a MemoryNodeError: base
  TimedOutError is a TimeoutError: base
  TimedOutError is a OSError: base
  TimedOutError is a Exception: base
  TimedOutError is a BaseException: base
  UnavailableError: class
  UnavailableError is a MemoryNodeError: base
  UnavailableError is a Exception: base
  UnavailableError is a BaseException: base
  ros.client.AsyncMemoryClient: class
  ros.client.AsyncMemoryClient.__enter__: []
  ros.client.AsyncMemoryClient.__exit__: []
  ros.client.AsyncMemoryClient.__init__: [node='/memory_node', '*', timeout=30.0, domain_id=None]
  ros.client.AsyncMemoryClient.amend: [id, '**fields']
  ros.client.AsyncMemoryClient.approve: [id, level, '*', bounds=None]
  ros.client.AsyncMemoryClient.ask: [question, '*', here=None, namespaces=None, k=10, reinforce=True,
    deadline=None]
  ros.client.AsyncMemoryClient.attachment: [id, name]
  ros.client.AsyncMemoryClient.attempts: [goal='', '*', image=None, near=None, radius=None, namespaces=None,
    k=10, deadline=None]
  ros.client.AsyncMemoryClient.close: []
  ros.client.AsyncMemoryClient.consolidate: []
  ros.client.AsyncMemoryClient.context: [id, '*', k=3, kinds=None]
  ros.client.AsyncMemoryClient.feedback: [id, '*', helped]
  ros.client.AsyncMemoryClient.flush: [timeout=None]
  ros.client.AsyncMemoryClient.forget: [id]
  ros.client.AsyncMemoryClient.get: [id]
  ros.client.AsyncMemoryClient.image: [id]
  ros.client.AsyncMemoryClient.lesson: [subject, '*', namespaces=None]
  ros.client.AsyncMemoryClient.outcomes: [subject='', '*', place='', namespaces=None]
  ros.client.AsyncMemoryClient.procedures: [subject='', '*', failure='', namespaces=None]
  ros.client.AsyncMemoryClient.recall: [text='', '**arguments']
  ros.client.AsyncMemoryClient.remember: [text='', '**fields']
  ros.client.AsyncMemoryClient.reminders: [here=None, '*', doing='', namespaces=None]
  ros.client.AsyncMemoryClient.route: [place, '*', namespaces=None]
  ros.client.AsyncMemoryClient.scoped: [ns, read=None]
  ros.client.AsyncMemoryClient.state: [subject, '*', at=None, namespaces=None]
  ros.client.AsyncMemoryClient.subscribe: [name, text='', '**query']
  ros.client.AsyncMemoryClient.unsubscribe: [name]
  ros.client.AsyncSubscription: class
  ros.client.AsyncSubscription.__aiter__: []
  ros.client.AsyncSubscription.acknowledge: []
  ros.client.AsyncSubscription.close: []
  ros.client.AsyncSubscription.receive: [timeout=None]
  ros.client.MemoryClient: class
  ros.client.MemoryClient.__enter__: []
  ros.client.MemoryClient.__exit__: []
  ros.client.MemoryClient.__init__: [node='/memory_node', '*', timeout=30.0, domain_id=None]
  ros.client.MemoryClient.amend: [id, '**fields']
  ros.client.MemoryClient.approve: [id, level, '*', bounds=None]
  ros.client.MemoryClient.ask: [question, '*', here=None, namespaces=None, k=10, reinforce=True, deadline=None]
  ros.client.MemoryClient.attachment: [id, name]
  ros.client.MemoryClient.attempts: [goal='', '*', image=None, near=None, radius=None, namespaces=None,
    k=10, deadline=None]
  ros.client.MemoryClient.close: []
  ros.client.MemoryClient.consolidate: []
  ros.client.MemoryClient.context: [id, '*', k=3, kinds=None]
  ros.client.MemoryClient.feedback: [id, '*', helped]
  ros.client.MemoryClient.flush: [timeout=None]
  ros.client.MemoryClient.forget: [id]
  ros.client.MemoryClient.get: [id]
  ros.client.MemoryClient.image: [id]
  ros.client.MemoryClient.lesson: [subject, '*', namespaces=None]
  ros.client.MemoryClient.outcomes: [subject='', '*', place='', namespaces=None]
  ros.client.MemoryClient.procedures: [subject='', '*', failure='', namespaces=None]
  ros.client.MemoryClient.recall: [text='', '**arguments']
  ros.client.MemoryClient.remember: [text='', '**fields']
  ros.client.MemoryClient.reminders: [here=None, '*', doing='', namespaces=None]
  ros.client.MemoryClient.route: [place, '*', namespaces=None]
  ros.client.MemoryClient.scoped: [ns, read=None]
  ros.client.MemoryClient.state: [subject, '*', at=None, namespaces=None]
  ros.client.MemoryClient.subscribe: [name, text='', '**query']
  ros.client.MemoryClient.unsubscribe: [name]
  ros.client.Notification: class
  ros.client.Notification.episodes: attribute
  ros.client.Notification.missed: attribute
  ros.client.Notification.complete: attribute
  ros.client.Notification.waiting: attribute
  ros.client.Notification.__init__: [episodes, missed=0, complete=True, waiting=0]
  ros.client.Subscription: class
  ros.client.Subscription.__enter__: []
  ros.client.Subscription.__exit__: []
  ros.client.Subscription.__iter__: []
  ros.client.Subscription.acknowledge: []
  ros.client.Subscription.close: []
  ros.client.Subscription.receive: [timeout=None]
settings:
  default:
    disk_budget_mb: null
    commit_period: 5.0
    ns: default
    allow_forget: true
    map_id: ''
    use_sim_time: false
    model_dir: ''
    text_model: minilm
    image_model: siglip
    vocabulary: [person, pallet, forklift, cardboard box, shelf, cart, barrel, ladder, door, stairs, traffic
        cone, fire extinguisher, charging station, puddle, smoke, fire, car, truck, tree, building, fence,
      pipe, power line, solar panel]
    provider: auto
    model_threads: 1
    model_timeout: 10.0
    near_radius: 5.0
    blocking_states: [blocked, obstructed, impassable, closed, shut, locked]
    keepout_resolution: null
    vector_weight: 0.6
    words_weight: 0.4
    visual_weight: 1.0
    activation_weight: 0.05
    topics: [auto]
    map_frame: map
    base_frame: ''
    pose_max_age: 2.0
    keyframe_change: 0.01
    keyframe_distance: 1.0
    keyframe_angle_deg: 30.0
    keyframe_interval: 0.5
    keyframe_max_side: 640
    detection_min_score: 0.5
    max_backlog: 100
    impact_threshold: 15.0
    vibration_threshold: 2.0
    tilt_threshold_deg: 30.0
    obstacle_distance: 0.5
    battery_low: 0.2
    stuck_after: 3.0
    watch: []
    states: []
    translators: []
    actions: []
    incident_before: 3.0
    incident_after: 2.0
    audio_model: spectrum
    vibration_model: spectrum
    eviction: weakest
    stability_days: 7.0
    association_weight: 0.5
    context_weight: 0.12
    drives: []
    sleep_after: 300.0
    allow_approvals: false
    sync_topic: ''
    sync_min_importance: 0.0
    sync_kinds: []
    sync_namespaces: []
    sync_attachments: false
    sync_bandwidth_kb: 100.0
    sync_mix_simulated: false
    marker_period: 1.0
    marker_episodes: 10000
    preset: default
  pi:
    commit_period: 10.0
    image_model: siglip-fast
    provider: cpu
    keyframe_max_side: 480
    max_backlog: 30
    preset: pi
  jetson:
    model_threads: 2
    keyframe_max_side: 960
    max_backlog: 200
    preset: jetson
  warehouse:
    stability_days: 3.0
    drives: [spills=0.7, people near forklifts=0.7]
    preset: warehouse
  drone:
    commit_period: 1.0
    near_radius: 20.0
    keyframe_distance: 5.0
    stability_days: 30.0
    sleep_after: 60.0
    preset: drone
  inspection:
    stability_days: 180.0
    drives: [leaks=0.7, rust=0.5, cracks=0.5, smoke=0.7]
    preset: inspection
  keep_everything:
    eviction: none
    preset: keep_everything
memctl:
  memctl: {}
  memctl demo:
    1: {accepts: [one]}
    --rate: {accepts: [one]}
    --ask: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl models:
    1: {accepts: [one, many]}
    --list: {accepts: [nothing]}
    --gpu: {accepts: [nothing]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl ingest:
    1: {accepts: [one], required: true}
    --topics: {accepts: [one, many]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl replay:
    1: {accepts: [one], required: true}
    --rate: {accepts: [one], default: 1.0}
    --loop: {accepts: [nothing]}
    --topics: {accepts: [one, many]}
    --wait: {accepts: [one], default: 5.0}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl remember:
    1: {accepts: [one, many]}
    --image: {accepts: [one]}
    --audio: {accepts: [one]}
    --reasoning: {accepts: [one]}
    --goal-id: {accepts: [one]}
    --pose: {accepts: [one]}
    --frame: {accepts: [one], default: map}
    --geo: {accepts: [one]}
    --stamp: {accepts: [one]}
    --kind: {accepts: [one]}
    --subject: {accepts: [one]}
    --state: {accepts: [one]}
    --valid-for: {accepts: [one]}
    --extent: {accepts: [one]}
    --outcome: {accepts: [one], choices: [succeeded, failed, canceled]}
    --label: {accepts: [one, repeats]}
    --importance: {accepts: [one]}
    --pinned: {accepts: [nothing]}
    --key: {accepts: [one]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl recall:
    1: {accepts: [one, many]}
    --image: {accepts: [one]}
    --audio: {accepts: [one]}
    --like: {accepts: [one]}
    --near: {accepts: [one]}
    --frame: {accepts: [one], default: map}
    --geo: {accepts: [one]}
    --radius: {accepts: [one]}
    --since: {accepts: [one]}
    --until: {accepts: [one]}
    --kind: {accepts: [one, repeats]}
    --label: {accepts: [one, repeats]}
    --subject: {accepts: [one]}
    --outcome: {accepts: [one], choices: [succeeded, failed, canceled]}
    --order: {accepts: [one], choices: [relevance, latest, earliest, nearest], default: relevance}
    -k: {accepts: [one], default: 10}
    --k: {accepts: [one], default: 10}
    --deadline: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl ask:
    1: {accepts: [one, many], required: true}
    --here: {accepts: [one]}
    --frame: {accepts: [one], default: map}
    --geo: {accepts: [one]}
    -k: {accepts: [one], default: 10}
    --k: {accepts: [one], default: 10}
    --deadline: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl state:
    1: {accepts: [one, many], required: true}
    --at: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl lesson:
    1: {accepts: [one, many], required: true}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl outcomes:
    1: {accepts: [one, many]}
    --place: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl attempts:
    1: {accepts: [one, many]}
    --image: {accepts: [one]}
    --near: {accepts: [one]}
    --frame: {accepts: [one], default: map}
    --geo: {accepts: [one]}
    --radius: {accepts: [one]}
    -k: {accepts: [one], default: 10}
    --k: {accepts: [one], default: 10}
    --deadline: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl route:
    1: {accepts: [one, many], required: true}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl context:
    1: {accepts: [one], required: true}
    -k: {accepts: [one], default: 3}
    --k: {accepts: [one], default: 3}
    --kind: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl reminders:
    --here: {accepts: [one]}
    --frame: {accepts: [one], default: map}
    --geo: {accepts: [one]}
    --doing: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl feedback:
    1: {accepts: [one], required: true}
    2: {accepts: [one], choices: [helped, misled], required: true}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl consolidate:
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl procedures:
    1: {accepts: [one, many]}
    --failure: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl approve:
    1: {accepts: [one], required: true}
    2: {accepts: [one], choices: [observed, suggested, approved, automatic], required: true}
    --bound: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl stats:
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl report:
    1: {accepts: [one], required: true}
    --since: {accepts: [one]}
    --until: {accepts: [one]}
    --namespace: {accepts: [one, repeats]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl mcp:
    --namespace: {accepts: [one, repeats]}
    --also-read: {accepts: [one, repeats]}
    --read-only: {accepts: [nothing]}
    --max-tokens: {accepts: [one], default: 2000}
    --max-images: {accepts: [one], default: 2}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl check:
    --repair: {accepts: [one]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl backup:
    1: {accepts: [one], required: true}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl export:
    1: {accepts: [one], required: true}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
  memctl import:
    1: {accepts: [one], required: true}
    --as-peer: {accepts: [nothing]}
    --store: {accepts: [one]}
    --json: {accepts: [nothing]}
    --config: {accepts: [one]}
    --set: {accepts: [one, repeats]}
mcp:
  recall:
    text: {accepts: [string]}
    near: {accepts: ['null', object, string]}
    radius: {accepts: ['null', number]}
    since: {accepts: ['null', number, string]}
    until: {accepts: ['null', number, string]}
    kinds: {accepts: [array, 'null']}
    subject: {accepts: [string]}
    outcome: {accepts: ['null', string], choices: [succeeded, failed, canceled]}
    order: {accepts: [string], choices: [relevance, latest, earliest, nearest], default: relevance}
    k: {accepts: [integer], default: 5}
  ask:
    question: {accepts: [string], required: true}
    here: {accepts: ['null', object]}
    k: {accepts: [integer], default: 5}
  state:
    subject: {accepts: [string], required: true}
    at: {accepts: ['null', number, string]}
  lesson:
    subject: {accepts: [string], required: true}
  remember:
    text: {accepts: [string], required: true}
    subject: {accepts: [string]}
    state: {accepts: [string]}
    valid_for: {accepts: ['null', number]}
    outcome: {accepts: ['null', string], choices: [succeeded, failed, canceled]}
    reasoning: {accepts: [string]}
    position: {accepts: ['null', object]}
    importance: {accepts: ['null', number]}
    key: {accepts: [string]}
launch:
  drone.launch.py:
    namespace: {}
    params_file: {default: drone.yaml}
    log_level: {default: info}
    store: {}
    preset: {}
    disk_budget_mb: {}
    use_sim_time: {}
    autostart: {}
  memory_node.launch.py:
    namespace: {}
    params_file: {default: memory_node.yaml}
    log_level: {default: info}
    store: {}
    preset: {}
    disk_budget_mb: {}
    use_sim_time: {}
    autostart: {}
  replay.launch.py:
    namespace: {}
    params_file: {default: replay.yaml}
    log_level: {default: info}
    store: {}
    preset: {}
    disk_budget_mb: {}
    use_sim_time: {}
    autostart: {}
    bag: {required: true}
    rate: {default: '1'}
  warehouse.launch.py:
    namespace: {}
    params_file: {default: warehouse.yaml}
    log_level: {default: info}
    store: {}
    preset: {}
    disk_budget_mb: {}
    use_sim_time: {}
    autostart: {}
node:
  parameters:
    autostart: declared
    store: declared
  services:
    /memory_node/acknowledge: memory_node/srv/Acknowledge
    /memory_node/approve: memory_node/srv/Approve
    /memory_node/ask: memory_node/srv/Ask
    /memory_node/attempts: memory_node/srv/Attempts
    /memory_node/change_state: lifecycle_msgs/srv/ChangeState
    /memory_node/consolidate: memory_node/srv/Consolidate
    /memory_node/context: memory_node/srv/Context
    /memory_node/feedback: memory_node/srv/Feedback
    /memory_node/flush: memory_node/srv/Flush
    /memory_node/forget: memory_node/srv/Forget
    /memory_node/get: memory_node/srv/Get
    /memory_node/get_available_states: lifecycle_msgs/srv/GetAvailableStates
    /memory_node/get_available_transitions: lifecycle_msgs/srv/GetAvailableTransitions
    /memory_node/get_state: lifecycle_msgs/srv/GetState
    /memory_node/get_transition_graph: lifecycle_msgs/srv/GetAvailableTransitions
    /memory_node/lesson: memory_node/srv/Lesson
    /memory_node/outcomes: memory_node/srv/Outcomes
    /memory_node/procedures: memory_node/srv/Procedures
    /memory_node/recall: memory_node/srv/Recall
    /memory_node/remember: memory_node/srv/Remember
    /memory_node/reminders: memory_node/srv/Reminders
    /memory_node/route: memory_node/srv/Route
    /memory_node/state: memory_node/srv/State
    /memory_node/subscribe: memory_node/srv/Subscribe
    /memory_node/unsubscribe: memory_node/srv/Unsubscribe
  publishes:
    /diagnostics: diagnostic_msgs/msg/DiagnosticArray
    /fleet: memory_node/msg/Sync
    /memory_node/keepout_mask: nav_msgs/msg/OccupancyGrid
    /memory_node/markers/answer: visualization_msgs/msg/MarkerArray
    /memory_node/markers/blocked: visualization_msgs/msg/MarkerArray
    /memory_node/markers/episodes: visualization_msgs/msg/MarkerArray
    /memory_node/markers/places: visualization_msgs/msg/MarkerArray
    /memory_node/notifications/alerts: memory_node/msg/Notification
    /memory_node/reminders: memory_node/msg/Reminders
    /memory_node/transition_event: lifecycle_msgs/msg/TransitionEvent
