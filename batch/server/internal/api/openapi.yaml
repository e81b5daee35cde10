openapi: 3.0.3
info:
  title: Sheaf
  version: "1"
  description: |
    Takes batches of jobs, checks and sizes them, keeps them safely and runs them.

    The body decides its own format, so Content-Type is ignored and gzip needs no header. In a
    body, `null` means absent. An unknown field or query parameter is a 400. Every GET also answers
    HEAD. An unknown path is a 404, and an unknown method a 405 with `Allow`. A request's
    `X-Request-Id` (1 to 64 of `A-Za-z0-9._:-`) is kept as its id.
security: [{token: []}]
tags: [{name: batches}, {name: jobs}, {name: services}, {name: files}, {name: users}, {name: projects}, {name: server}]

# What many operations share. OpenAPI has components for single responses and headers only.
x-shared:
  errors: &errors
    "400": {$ref: "#/components/responses/BadRequest"}
    "401": {$ref: "#/components/responses/Unauthenticated"}
    "500": {$ref: "#/components/responses/Internal"}
    "503": {$ref: "#/components/responses/Unavailable"}
  body-errors: &body-errors
    <<: *errors
    "408": {$ref: "#/components/responses/BodyTimeout"}
    "413": {$ref: "#/components/responses/TooLarge"}
    "415": {$ref: "#/components/responses/BadEncoding"}
    "429": {$ref: "#/components/responses/Overloaded"}
    "507": {$ref: "#/components/responses/DiskFull"}
  headers: &headers
    X-Request-Id: {$ref: "#/components/headers/RequestID"}
    Server-Timing: {$ref: "#/components/headers/ServerTiming"}
  write-headers: &write-headers
    <<: *headers
    Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}
  versioned-headers: &versioned-headers
    <<: *write-headers
    ETag: {$ref: "#/components/headers/ETag"}
  content-headers: &content-headers
    <<: *headers
    Accept-Ranges: {schema: {type: string, enum: [bytes]}}
    Content-Range: {description: On a 206., schema: {type: string}}
    Content-Security-Policy: {schema: {type: string, enum: [sandbox]}}
  retry-headers: &retry-headers
    <<: *headers
    Retry-After: {$ref: "#/components/headers/RetryAfter"}

paths:
  /batches:
    post:
      operationId: createBatch
      tags: [batches]
      summary: Create a batch
      description: With `jobs` the batch is committed in the same step. Without, it is open.
      parameters:
        - {$ref: "#/components/parameters/Key"}
        - {$ref: "#/components/parameters/DryRun"}
        - {$ref: "#/components/parameters/OmitsEdges"}
        - {$ref: "#/components/parameters/Reason"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewBatch"}}}
      responses:
        <<: *body-errors
        "200":
          description: A dry run. Nothing was written.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/DryRun"}}}
        "201":
          description: The batch as it was when it was created, in a replay too.
          headers:
            <<: *write-headers
            Location: {required: true, schema: {type: string, pattern: "^/batches/[0-9]+$"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/CreatedBatch"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
    get:
      operationId: listBatches
      tags: [batches]
      summary: List the batches of your projects, newest first
      parameters:
        - {$ref: "#/components/parameters/Cursor"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Attr"}
        - {$ref: "#/components/parameters/Text"}
        - name: state
          in: query
          description: Any of these states. Repeat it or use commas; letter case is ignored.
          schema: {type: array, maxItems: 50, items: {$ref: "#/components/schemas/BatchState"}}
        - {name: project, in: query, description: Only this project's., schema: {type: string}}
        - {name: user, in: query, description: Only this owner's., schema: {type: string}}
        - {name: archived, in: query, description: The archived batches in place of the others., allowEmptyValue: true, schema: {type: boolean, default: false}}
      responses:
        <<: *errors
        "200":
          description: One page.
          headers: *headers
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [batches, next]
                properties:
                  batches: {type: array, items: {$ref: "#/components/schemas/Batch"}}
                  next: {$ref: "#/components/schemas/Next"}

  /batches/{id}:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    get:
      operationId: getBatch
      tags: [batches]
      summary: Get a batch's status
      parameters:
        - name: wait
          in: query
          description: Wait up to this long (seconds, or a duration) for the batch to complete. More than 10 minutes counts as 10.
          schema: {type: string, example: 60s}
      responses:
        <<: *errors
        "200":
          description: The batch. After a wait it may still be incomplete. A wait of more than 15 s sends newlines before the JSON, and no ETag.
          headers: *versioned-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Overloaded"}
    patch:
      operationId: changeBatch
      tags: [batches]
      summary: Change a batch's priority or max_running
      description: A 409 if the batch has ended or is being cancelled, or, for a priority, has nothing waiting. Running jobs are never stopped.
      parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/Reason"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                priority: {$ref: "#/components/schemas/Priority"}
                max_running: {type: integer, nullable: true, minimum: 1, maximum: 2147483647}
                reason: {$ref: "#/components/schemas/Reason"}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Batch"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/Stale"}
    delete:
      operationId: deleteBatch
      tags: [batches]
      summary: Cancel and delete a batch
      responses:
        <<: *errors
        "204": {description: "The batch is gone; its rows, specs, logs and files are removed in the background.", headers: *write-headers}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/jobs:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: addJobs
      tags: [jobs]
      summary: Add one bunch of jobs
      description: |
        For the batch's owner. In an open batch, or with `update`, the jobs are staged until the
        commit. In a committed batch, jobs without ids are committed at once, and jobs with ids are
        a 409 unless they repeat a stored bunch. A bunch is a 400 if it has a job of a name that
        an earlier bunch of the same update waits for.
      parameters:
        - {$ref: "#/components/parameters/Key"}
        - {$ref: "#/components/parameters/DryRun"}
        - {$ref: "#/components/parameters/OmitsEdges"}
        - {$ref: "#/components/parameters/Reason"}
        - {name: update, in: query, description: The open update to stage the jobs in., schema: {$ref: "#/components/schemas/SmallID"}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - {$ref: "#/components/schemas/JobList"}
                - {type: object, additionalProperties: false, required: [jobs], properties: {jobs: {$ref: "#/components/schemas/JobList"}}}
                - {$ref: "#/components/schemas/JobSpec"}
          application/jsonl:
            schema: {type: string, description: "Job specs in a row, with or without line ends. Pointers address them as a list."}
      responses:
        <<: *body-errors
        "200":
          description: The bunch's ids, or the result of a dry run.
          headers: *write-headers
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/AddedJobs"}, {$ref: "#/components/schemas/DryRun"}]}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Expired"}
    get:
      operationId: listJobs
      tags: [jobs]
      summary: List a batch's committed jobs, in order of id
      parameters:
        - {$ref: "#/components/parameters/Cursor"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Attr"}
        - {$ref: "#/components/parameters/Text"}
        - name: state
          in: query
          description: Any of these states. Repeat it or use commas; letter case is ignored.
          schema: {type: array, maxItems: 50, items: {$ref: "#/components/schemas/JobState"}}
      responses:
        <<: *errors
        "200":
          description: One page.
          headers: *headers
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [jobs, next]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/JobSummary"}}
                  next: {$ref: "#/components/schemas/Next"}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/jobs/{job_id}:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getJob
      tags: [jobs]
      summary: Get a committed job, with its spec
      parameters: [{$ref: "#/components/parameters/OmitParentIDs"}]
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Job"}
        "404": {$ref: "#/components/responses/NotFound"}
    patch:
      operationId: changeJob
      tags: [jobs]
      summary: Change a waiting job's priority
      description: A 409 if the job has ended, is being cancelled or is running.
      parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/Reason"}, {$ref: "#/components/parameters/OmitParentIDs"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [priority]
              properties: {priority: {type: integer, minimum: -100, maximum: 100}, reason: {$ref: "#/components/schemas/Reason"}}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Job"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/Stale"}
    put:
      operationId: replaceJob
      tags: [jobs]
      summary: Replace the spec of a job that is neither running nor successful, or of a running service
      description: |
        For the batch's owner. The spec is checked and sized as at submission. `job_id`, `parent_ids` and
        `after` must be absent or as they were, and `array` and `after_each` absent. A job that has ended
        stays so until a rerun. A running service begins a rollout, with the settings in `service.rollout`.
      parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/Reason"}, {$ref: "#/components/parameters/OmitParentIDs"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/JobSpec"}}}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Job"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/Stale"}

  /batches/{id}/jobs/{job_id}/cancel:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post:
      operationId: cancelJob
      tags: [jobs]
      summary: Cancel one job, even one with always_run
      description: A waiting job is cancelled at once and a running one shortly afterwards. One that has ended stays as it is.
      parameters: [{$ref: "#/components/parameters/Reason"}, {$ref: "#/components/parameters/OmitParentIDs"}]
      requestBody: {$ref: "#/components/requestBodies/Reasoned"}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Job"}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/jobs/{job_id}/log:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getLog
      tags: [jobs]
      summary: Get an attempt's output and errors, merged
      parameters:
        - {$ref: "#/components/parameters/Range"}
        - {name: attempt, in: query, description: By default the latest., schema: {$ref: "#/components/schemas/SmallID"}}
        - {name: instance, in: query, description: "One of a service's instances, counted from 0. `attempt` then counts its runs.", schema: {$ref: "#/components/schemas/Count"}}
        - name: follow
          in: query
          description: Stream the log until the attempt ends. For a job that waits, follow its next attempt. Range is ignored.
          allowEmptyValue: true
          schema: {type: boolean, default: false}
        - {name: offset, in: query, description: "With `follow`, the byte to start at.", schema: {$ref: "#/components/schemas/Count"}}
      responses:
        <<: *errors
        "200": &log
          description: The bytes as the job wrote them, which need not be UTF-8. Empty before the first attempt.
          headers:
            <<: *content-headers
            Sheaf-Attempt: {description: "The attempt, or 0 if it has not begun.", required: true, schema: {$ref: "#/components/schemas/Count"}}
            Sheaf-Awaited-Attempt: {description: "When following a job that waits, the number that its next attempt will have.", schema: {$ref: "#/components/schemas/Count"}}
            Sheaf-Growing: {description: "When following, false if the log was complete as the reply began.", schema: {type: string, enum: ["true", "false"]}}
            X-Accel-Buffering: {$ref: "#/components/headers/Unbuffered"}
          content: {text/plain: {}}
        "206": *log
        "404": {$ref: "#/components/responses/NotFound"}
        "416": {$ref: "#/components/responses/BadRange"}
        "429": {$ref: "#/components/responses/Overloaded"}

  /batches/{id}/jobs/{job_id}/rollout:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getRollout
      tags: [services]
      summary: Get a service's instances and its latest rollout
      description: A 409 if the job is not a service.
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Rollout"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}

  /batches/{id}/jobs/{job_id}/rollout/pause:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post: &rollout-action
      operationId: pauseRollout
      tags: [services]
      summary: Start no further instance until a resume
      description: A repeat, or an act on a rollout that has ended, changes nothing. A service that has had no rollout is a 404.
      parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/IfMatch"}, {$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Reasoned"}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Rollout"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "412": {$ref: "#/components/responses/Stale"}

  /batches/{id}/jobs/{job_id}/rollout/resume:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post:
      <<: *rollout-action
      operationId: resumeRollout
      summary: Carry on a paused rollout

  /batches/{id}/jobs/{job_id}/rollout/abort:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post:
      <<: *rollout-action
      operationId: abortRollout
      summary: End a rollout, and leave the instances as they are

  /batches/{id}/jobs/{job_id}/rollout/rollback:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post:
      <<: *rollout-action
      operationId: rollbackRollout
      summary: Take every instance back to what it ran before the rollout

  /batches/{id}/jobs/{job_id}/rollout/pulse:
    parameters: [{$ref: "#/components/parameters/BatchID"}, {$ref: "#/components/parameters/JobID"}]
    post:
      <<: *rollout-action
      operationId: pulseRollout
      summary: Let a rollout with a pulse_interval go on for one more interval

  /batches/{id}/commit:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: commitBatch
      tags: [batches]
      summary: Commit a batch's first update
      description: |
        For the batch's owner. Its staged jobs become visible together. If `n_jobs` is given neither
        here nor when the batch was created, the commit is a 409 `count_required` when the update
        is empty or one of its bunches was refused. It is a 400 `invalid`, and the update stays open,
        if two jobs write one file, or one reads what the other writes, and neither depends on the other.
      parameters: [{$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Commit"}
      responses: &commit-responses
        <<: *body-errors
        "200":
          description: The update is committed.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Expired"}

  /batches/{id}/updates:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: openUpdate
      tags: [batches]
      summary: Reserve job ids for a later update
      description: For the batch's owner. The ids follow every earlier reservation, open or not.
      parameters: [{$ref: "#/components/parameters/Key"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [n_jobs], properties: {n_jobs: {type: integer, format: int64, minimum: 1}}}
      responses:
        <<: *body-errors
        "201":
          description: The open update.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}

  /batches/{id}/updates/{update_id}/commit:
    parameters:
      - {$ref: "#/components/parameters/BatchID"}
      - {name: update_id, in: path, required: true, schema: {$ref: "#/components/schemas/SmallID"}}
    post:
      operationId: commitUpdate
      tags: [batches]
      summary: Commit an update
      description: For the batch's owner. Updates commit in any order, but not before the updates that hold their jobs' parents.
      parameters: [{$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Commit"}
      responses: *commit-responses

  /batches/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: cancelBatch
      tags: [batches]
      summary: Cancel a batch
      description: Open updates are discarded at once. Jobs are cancelled shortly afterwards, except those with `always_run`.
      parameters: [{$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Reasoned"}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Batch"}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/rerun:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: rerunBatch
      tags: [batches]
      summary: Run again the jobs of a complete batch that did not succeed, with all their descendants
      description: For the batch's owner. It clears the batch's cancel. Beyond 5,000 jobs, it goes on resetting them after the reply.
      parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Reasoned"}
      responses:
        <<: *body-errors
        "200":
          description: The batch, and how many jobs will run again.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/RerunBatch"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}

  /batches/{id}/archive:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    post:
      operationId: archiveBatch
      tags: [batches]
      summary: Hide a complete batch from the ordinary list
      description: It comes back if it runs again.
      parameters: [{$ref: "#/components/parameters/Reason"}]
      requestBody: {$ref: "#/components/requestBodies/Reasoned"}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Batch"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}

  /batches/{id}/events:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    get:
      operationId: getEvents
      tags: [batches]
      summary: Get a batch's events, by long poll or as Server-Sent Events
      parameters:
        - {name: after, in: query, description: "The last serial that you have seen. One that the batch has not reached is a 400.", schema: {$ref: "#/components/schemas/Count"}}
        - {name: Last-Event-ID, in: header, description: "Takes the place of `after`.", schema: {$ref: "#/components/schemas/Count"}}
        - {name: wait, in: query, description: "Wait up to this long for an event. More than 10 minutes counts as 10.", schema: {type: string, example: 30s}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
      responses:
        <<: *errors
        "200":
          description: "With `Accept: text/event-stream`, a stream that stays open, whose `id` is the serial and whose `data` is an Event."
          headers:
            <<: *headers
            X-Accel-Buffering: {$ref: "#/components/headers/Unbuffered"}
          content:
            text/event-stream: {}
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [events, last_serial]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  last_serial: {type: integer, format: int64, minimum: 0, description: The `after` of the next request.}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Overloaded"}

  /batches/{id}/trail:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    get:
      operationId: getTrail
      tags: [batches]
      summary: List who did what to a batch and why, oldest first
      parameters: [{$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        <<: *errors
        "200":
          description: One page.
          headers: *headers
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [trail, next]
                properties:
                  trail: {type: array, items: {$ref: "#/components/schemas/TrailEntry"}}
                  next: {$ref: "#/components/schemas/Next"}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/files:
    parameters: [{$ref: "#/components/parameters/BatchID"}]
    get: &list-files
      operationId: listFiles
      tags: [files]
      summary: List a batch's files, at any depth, by path
      parameters: [{$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/FileLimit"}]
      responses:
        <<: *errors
        "200":
          description: One page.
          headers: *headers
          content: {application/json: {schema: {$ref: "#/components/schemas/FilePage"}}}
        "404": {$ref: "#/components/responses/NotFound"}

  /batches/{id}/files/{path}:
    parameters:
      - {$ref: "#/components/parameters/BatchID"}
      - name: path
        in: path
        required: true
        description: 'What a job calls batch://PATH. It may have slashes. At most 1,024 bytes of UTF-8, with no line break and no empty, "." or ".." part.'
        schema: {type: string}
    get: &get-file
      operationId: getFile
      tags: [files]
      summary: Download a file, or list a folder
      description: A path that ends in a slash is always a folder.
      parameters: [{$ref: "#/components/parameters/Range"}, {$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/FileLimit"}]
      responses:
        <<: *errors
        "200":
          description: The file, or one page of the files at any depth under the folder.
          headers: &file-headers
            <<: *content-headers
            Content-Disposition: {schema: {type: string}}
          content:
            application/octet-stream: {}
            application/json: {schema: {$ref: "#/components/schemas/FilePage"}}
        "206": {description: The range., headers: *file-headers, content: {application/octet-stream: {}}}
        "404": {$ref: "#/components/responses/NotFound"}
        "416": {$ref: "#/components/responses/BadRange"}
        "429": {$ref: "#/components/responses/Overloaded"}
    put: &put-file
      operationId: putFile
      tags: [files]
      summary: Upload or replace a file, all or nothing
      description: For the batch's owner. The body is stored as it is sent, so it takes no Content-Encoding.
      parameters:
        - {name: executable, in: query, description: Jobs get the file with its execute bits set., allowEmptyValue: true, schema: {type: boolean, default: false}}
      requestBody:
        content: {application/octet-stream: {}}
      responses:
        <<: *body-errors
        "200": {description: The file is stored., headers: *headers, content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}

  /projects/{project}/files:
    parameters: [{$ref: "#/components/parameters/Project"}]
    get:
      <<: *list-files
      operationId: listProjectFiles
      summary: List the files that a project's batches share

  /projects/{project}/files/{path}:
    parameters:
      - {$ref: "#/components/parameters/Project"}
      - {name: path, in: path, required: true, description: As for a batch's file., schema: {type: string}}
    get:
      <<: *get-file
      operationId: getProjectFile
    put:
      <<: *put-file
      operationId: putProjectFile
      description: For the project's members. The body is stored as it is sent, so it takes no Content-Encoding.
    delete:
      operationId: deleteProjectFiles
      tags: [files]
      summary: Delete a project's file, or a folder with all that is in it
      responses:
        <<: *errors
        "204": {description: Nothing is at the path any more., headers: *headers}
        "404": {$ref: "#/components/responses/NotFound"}

  /queue:
    get:
      operationId: getQueue
      tags: [server]
      summary: Get whether the queue is drained
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Queue"}
    put:
      operationId: setQueue
      tags: [server]
      summary: Drain the queue, or open it again (administrators)
      description: While it is drained, every server refuses new batches and updates with a 503. Open uploads may finish, and accepted jobs run.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [drained], properties: {drained: {type: boolean}, reason: {$ref: "#/components/schemas/Reason"}}}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/Queue"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /me:
    get:
      operationId: getMe
      tags: [users]
      summary: Get the token's user
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/User"}

  /users:
    get:
      operationId: listUsers
      tags: [users]
      summary: List users (administrators)
      responses:
        <<: *errors
        "200":
          description: All users, by name.
          headers: *headers
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [users], properties: {users: {type: array, items: {$ref: "#/components/schemas/User"}}}}
        "403": {$ref: "#/components/responses/Forbidden"}
    post:
      operationId: createUser
      tags: [users]
      summary: Create a user (administrators)
      parameters: [{$ref: "#/components/parameters/Key"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/AccountName"}
                projects: {type: array, nullable: true, items: {$ref: "#/components/schemas/AccountName"}}
                admin: {type: boolean, nullable: true, default: false}
                credentials_secret: {type: string, nullable: true, maxLength: 253, description: A secret that each of the user's jobs gets at /gsa-key.}
      responses:
        <<: *body-errors
        "201":
          description: The user, who has no token yet.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}

  /users/{user}:
    parameters: [{$ref: "#/components/parameters/User"}]
    get:
      operationId: getUser
      tags: [users]
      summary: Get a user (that user, or administrators)
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/User"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
    patch:
      operationId: changeUser
      tags: [users]
      summary: Change a user (administrators)
      description: Absent fields stay as they are. A change that would leave no administrator is a 400.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                admin: {type: boolean, nullable: true}
                disabled: {type: boolean, nullable: true, description: A disabled user's tokens do not work.}
                credentials_secret: {type: string, nullable: true, maxLength: 253, description: For jobs accepted from now on. Empty removes it.}
      responses:
        <<: *body-errors
        "200": {$ref: "#/components/responses/User"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}

  /users/{user}/tokens:
    parameters: [{$ref: "#/components/parameters/User"}]
    get:
      operationId: listTokens
      tags: [users]
      summary: List a user's tokens (that user, or administrators)
      responses:
        <<: *errors
        "200":
          description: The tokens without their secrets, revoked ones too, oldest first.
          headers: *headers
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [tokens], properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
    post:
      operationId: createToken
      tags: [users]
      summary: Make a token (that user, or administrators)
      description: A replay gives the same token, and must be authenticated by the same token as the first request.
      parameters: [{$ref: "#/components/parameters/Key"}]
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {name: {type: string, nullable: true, maxLength: 100, description: What the token is for.}}}
      responses:
        <<: *body-errors
        "201":
          description: The token. No other route shows its secret.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/CreatedToken"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}

  /users/{user}/tokens/{token_id}:
    parameters:
      - {$ref: "#/components/parameters/User"}
      - {name: token_id, in: path, required: true, schema: {$ref: "#/components/schemas/ID"}}
    delete:
      operationId: revokeToken
      tags: [users]
      summary: Revoke a token (that user, or administrators)
      responses:
        <<: *errors
        "204": {description: The token no longer works on any server., headers: *headers}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}

  /projects:
    get:
      operationId: listProjects
      tags: [projects]
      summary: List your projects (for administrators, all)
      responses:
        <<: *errors
        "200":
          description: The projects, by name.
          headers: *headers
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [projects], properties: {projects: {type: array, items: {$ref: "#/components/schemas/Project"}}}}
    post:
      operationId: createProject
      tags: [projects]
      summary: Create a project (administrators)
      parameters: [{$ref: "#/components/parameters/Key"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/AccountName"}
                retention: {$ref: "#/components/schemas/Retention"}
                spending_limit: {$ref: "#/components/schemas/SpendingLimit"}
                storage_limit: {$ref: "#/components/schemas/Size"}
      responses:
        <<: *body-errors
        "201":
          description: The project, which has no members yet.
          headers: *write-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Project"}}}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}

  /projects/{project}:
    parameters: [{$ref: "#/components/parameters/Project"}]
    get:
      operationId: getProject
      tags: [projects]
      summary: Get a project (members, or administrators)
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Project"}
        "404": {$ref: "#/components/responses/NotFound"}
    patch:
      operationId: changeProject
      tags: [projects]
      summary: Change a project (administrators)
      description: An empty `retention` keeps batches for ever. With a `retention`, the reply has `n_past_retention`.
      parameters:
        - {name: dry_run, in: query, description: Check the change and leave the project as it is., schema: {type: boolean}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                retention: {$ref: "#/components/schemas/Retention"}
                spending_limit: {$ref: "#/components/schemas/SpendingLimit"}
                no_spending_limit: {type: boolean, nullable: true, description: Removes the spending limit.}
                storage_limit: {$ref: "#/components/schemas/Size"}
                no_storage_limit: {type: boolean, nullable: true, description: Removes the storage limit.}
                status: {type: string, nullable: true, enum: [open, closed, deleted, null], description: "A project with unfinished jobs cannot be closed, nor an open one deleted, nor a deleted one changed back."}
      responses:
        "409": {$ref: "#/components/responses/Conflict"}
        <<: *body-errors
        "200": {$ref: "#/components/responses/Project"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}

  /projects/{project}/members/{user}:
    parameters: [{$ref: "#/components/parameters/Project"}, {$ref: "#/components/parameters/User"}]
    put:
      operationId: addMember
      tags: [projects]
      summary: Add a member (administrators)
      responses: &project-edit-responses
        <<: *errors
        "200": {$ref: "#/components/responses/Project"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
    delete: {operationId: removeMember, tags: [projects], summary: Remove a member (administrators), responses: *project-edit-responses}

  /projects/{project}/secrets/{name}:
    parameters: [{$ref: "#/components/parameters/Project"}, {$ref: "#/components/parameters/GrantName"}]
    put: {operationId: grantSecret, tags: [projects], summary: Let the project's jobs use a secret (administrators), responses: *project-edit-responses}
    delete: {operationId: revokeSecret, tags: [projects], summary: Refuse a secret to new jobs (administrators), responses: *project-edit-responses}

  /projects/{project}/service_accounts/{name}:
    parameters: [{$ref: "#/components/parameters/Project"}, {$ref: "#/components/parameters/GrantName"}]
    put: {operationId: grantServiceAccount, tags: [projects], summary: Let the project's jobs use a service account (administrators), responses: *project-edit-responses}
    delete: {operationId: revokeServiceAccount, tags: [projects], summary: Refuse a service account to new jobs (administrators), responses: *project-edit-responses}

  /projects/{project}/tiers/{name}:
    parameters: [{$ref: "#/components/parameters/Project"}, {$ref: "#/components/parameters/GrantName"}]
    put: {operationId: grantTier, tags: [projects], summary: Let the project's jobs use a tier (administrators), responses: *project-edit-responses}
    delete: {operationId: revokeTier, tags: [projects], summary: Refuse a tier to new jobs (administrators), responses: *project-edit-responses}

  /projects/{project}/dedicated/{name}:
    parameters: [{$ref: "#/components/parameters/Project"}, {$ref: "#/components/parameters/GrantName"}]
    put: {operationId: grantDedicated, tags: [projects], summary: Let the project's jobs use a set of dedicated nodes (administrators), responses: *project-edit-responses}
    delete: {operationId: revokeDedicated, tags: [projects], summary: Refuse a set of dedicated nodes to new jobs (administrators), responses: *project-edit-responses}

  /capacity:
    get:
      operationId: getCapacity
      tags: [server]
      summary: Get how many workers the queue needs, in the pools that your projects may use
      responses:
        <<: *errors
        "200": {description: The latest plan., headers: *headers, content: {application/json: {schema: {$ref: "#/components/schemas/Capacity"}}}}

  /pools:
    get:
      operationId: listPools
      tags: [server]
      summary: List the pools that your projects may use
      responses:
        <<: *errors
        "200":
          description: The pools, in order of preference.
          headers: *headers
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [pools], properties: {pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}}}

  /limits:
    get:
      operationId: getLimits
      tags: [server]
      summary: Get the limits that this server's config sets
      responses:
        <<: *errors
        "200":
          description: The limits in force, under the names that they have in the config.
          headers: *headers
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [request_bytes, spec_bytes, jobs_per_request, edges_per_request, attribute_bytes, ids_per_batch, log_bytes, file_bytes]
                properties:
                  request_bytes: {type: integer, format: int64, description: "A body that has jobs, after decompression."}
                  spec_bytes: {type: integer, format: int64, description: "One job's spec with its attributes, or a batch's own fields."}
                  jobs_per_request: {type: integer, format: int64, description: "An array by `count` is one job, and one of `items` a job for each."}
                  edges_per_request: {type: integer, format: int64, description: "Each spec's jobs times its parents. An array by `count` is one of either, and a run of ids outside the request at most 1,000 parents."}
                  attribute_bytes: {type: integer, format: int64, description: "The names, attributes and expanded paths in a request. An array by `count` has its own once."}
                  ids_per_batch: {type: integer, format: int64}
                  log_bytes: {type: integer, format: int64, description: "One attempt's log, which keeps its start and its end."}
                  file_bytes: {type: integer, format: int64, description: One file.}

  /metrics:
    get:
      operationId: getMetrics
      tags: [server]
      summary: Get this server's metrics
      responses:
        <<: *errors
        "200": {description: Prometheus's text format., headers: *headers, content: {text/plain: {schema: {type: string}}}}

  /healthz:
    get:
      operationId: getHealth
      tags: [server]
      summary: Check that the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Healthy"}

  /readyz:
    get:
      operationId: getReadiness
      tags: [server]
      summary: Check that the database answers, that the store can be written, and that the server is not shutting down
      security: []
      parameters:
        - name: exclude
          in: query
          description: Leaves the store out. This is for a load balancer, since a server can cancel jobs without the store.
          schema: {type: string, enum: [store]}
      responses:
        "200": {$ref: "#/components/responses/Healthy"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [server]
      summary: Get this document
      security: []
      responses:
        "200": {description: This document., headers: *headers, content: {application/yaml: {}}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    BatchID: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/ID"}}
    JobID: {name: job_id, in: path, required: true, schema: {$ref: "#/components/schemas/ID"}}
    User: {name: user, in: path, required: true, schema: {$ref: "#/components/schemas/AccountName"}}
    Project: {name: project, in: path, required: true, schema: {$ref: "#/components/schemas/AccountName"}}
    GrantName: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/ResourceName"}}
    Key:
      name: Idempotency-Key
      in: header
      description: Makes the request safe to repeat. A key belongs to a user and a path; with other content it is a 409. It has 1 to 255 bytes, and may be sent bare or as a quoted string.
      schema: {type: string, minLength: 1}
    IfMatch: {name: If-Match, in: header, description: "The `version` that you read, quoted as in the ETag or bare. A stale one is a 412.", schema: {type: string, example: '"3"'}}
    Reason: {name: reason, in: query, description: "For the trail, unless the body has a `reason`.", schema: {type: string, maxLength: 1000}}
    Range: {name: Range, in: header, description: "One range of bytes. Several, a malformed one, or one with If-Range is ignored.", schema: {type: string, example: bytes=-1000}}
    FileLimit: {name: limit, in: query, description: The most files in a page., schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
    OmitsEdges: {name: omits_edges, in: query, description: "Says that the jobs of a dry run were sent without the edges between them, so their files are not compared. It has no effect without dry_run.", allowEmptyValue: true, schema: {type: boolean, default: false}}
    OmitParentIDs: {name: omit_parent_ids, in: query, description: "Makes the job's `parent_ids` null. `parent_ranges` has the same parents, and is short even for millions.", allowEmptyValue: true, schema: {type: boolean, default: false}}
    DryRun: {name: dry_run, in: query, description: "Check and size the jobs, and write nothing.", allowEmptyValue: true, schema: {type: boolean, default: false}}
    Cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    Limit: {name: limit, in: query, description: The most entries in a page. Very large attributes end a page sooner., schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    Attr:
      name: attr
      in: query
      description: "`KEY=VALUE`, matched exactly; all must hold. The name is the attribute `name`."
      schema: {type: array, maxItems: 50, items: {type: string, pattern: "^[^=]+="}}
    Text: {name: q, in: query, description: "Literal text in the name, or in an attribute's key or value. Letter case counts.", schema: {type: string}}

  headers:
    RequestID: {description: The request's id in the server's log., required: true, schema: {type: string, pattern: "^[A-Za-z0-9._:-]{1,64}$"}}
    ServerTiming: {description: "Milliseconds in each step that ran (read, decode, validate, store, insert), and in `total`.", required: true, schema: {type: string}}
    Replayed: {description: Present if an earlier request did the work., schema: {type: string, enum: ["true"]}}
    ETag: {description: "The `version`, for If-Match. Only PATCH, PUT and a rollback move it.", required: true, schema: {type: string, pattern: '^"[0-9]+"$'}}
    Unbuffered: {description: "On a stream, so that a proxy passes it on at once.", schema: {type: string, enum: ["no"]}}
    RetryAfter: {description: Seconds to wait before sending the request again., required: true, schema: {type: integer, minimum: 1}}

  requestBodies:
    Commit:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              n_jobs: {type: integer, nullable: true, minimum: 0, maximum: 2147483647, description: The commit is refused unless the update has this many jobs.}
              reason: {$ref: "#/components/schemas/Reason"}
    Reasoned:
      content: {application/json: {schema: {type: object, additionalProperties: false, properties: {reason: {$ref: "#/components/schemas/Reason"}}}}}

  responses:
    Batch: {description: The batch as it is now., headers: *versioned-headers, content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
    Job: {description: The job as it is now., headers: *versioned-headers, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
    Rollout: {description: The service as it is now., headers: *versioned-headers, content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}}
    Queue: {description: The queue., headers: *headers, content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}}
    User: {description: The user., headers: *headers, content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
    Project: {description: The project., headers: *headers, content: {application/json: {schema: {$ref: "#/components/schemas/Project"}}}}
    Healthy:
      description: All is well.
      headers: *headers
      content: {application/json: {schema: {type: object, additionalProperties: false, required: [status], properties: {status: {type: string, enum: [ok]}}}}}
    BadRequest:
      description: The body cannot be read, or the body, path, query or a header is not valid.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [malformed_body, invalid]}}}]}}}
    Unauthenticated:
      description: The token is missing, unknown or revoked, or its user is disabled.
      headers:
        <<: *headers
        WWW-Authenticate: {required: true, schema: {type: string}}
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [unauthenticated]}}}]}}}
    Forbidden:
      description: This needs the batch's owner, an administrator, or a grant or pool that the project lacks; or the project is closed or has reached its spending or storage limit.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [forbidden, spending_limit, storage_limit, project_closed]}}}]}}}
    NotFound:
      description: It does not exist, or is not in your projects.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [not_found]}}}]}}}
    BodyTimeout:
      description: The body stopped arriving, or came too slowly.
      headers: *retry-headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [body_timeout]}}}]}}}
    Conflict:
      description: The request clashes with what is stored, and changed nothing.
      headers: *headers
      content:
        application/problem+json:
          schema:
            allOf:
              - {$ref: "#/components/schemas/Problem"}
              - properties:
                  code: {enum: [already_exists, key_reused, id_conflict, missing_jobs, count_mismatch, count_required, parent_not_committed, update_committed, batch_open,
                                batch_cancelled, not_complete, wrong_state, rollout_active]}
    Expired:
      description: The update was left open and idle, and its jobs were discarded.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [update_expired]}}}]}}}
    Stale:
      description: If-Match is not the current version, and nothing was changed.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [stale_version]}}}]}}}
    BadRange:
      description: The range starts at or after the end.
      headers:
        <<: *headers
        Content-Range: {required: true, schema: {type: string, pattern: '^bytes \*/[0-9]+$'}}
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [bad_range]}}}]}}}
    TooLarge:
      description: The body is over the limit after decompression (by default 32 MiB with jobs, 64 GiB for a file, and otherwise 1 MiB).
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [too_large]}}}]}}}
    BadEncoding:
      description: The Content-Encoding is neither gzip nor identity, or for a file is not identity.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [unsupported_encoding]}}}]}}}
    Overloaded:
      description: The server has no room for the request now. Send it again.
      headers: *retry-headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [overloaded]}}}]}}}
    Internal:
      description: Stored data is damaged, or the server has a bug. Repeating the request will not help.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [damaged, internal]}}}]}}}
    DiskFull:
      description: The server's disk has no room for this above its floor of free space, and nothing was changed. Send it again once space has been freed.
      headers: *headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [disk_full]}}}]}}}
    Unavailable:
      description: A passing fault, or the queue is drained. After a fault a write may have happened, so send it again with the same key or ids.
      headers: *retry-headers
      content: {application/problem+json: {schema: {allOf: [{$ref: "#/components/schemas/Problem"}, {properties: {code: {enum: [unavailable, drained]}}}]}}}

  schemas:
    ID: {type: integer, format: int64, minimum: 1}
    SmallID: {type: integer, minimum: 1, maximum: 2147483647}
    Count: {type: integer, format: int64, minimum: 0}
    IDSet: {type: string, pattern: "^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$", example: "1,3-97"}
    Time: {type: string, format: date-time}
    OptionalTime: {type: string, format: date-time, nullable: true}
    Next: {type: string, nullable: true, description: "The `cursor` of the following page, or null on the last."}
    AccountName: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9._@+-]{0,99}$"}
    ResourceName: {type: string, pattern: "^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$"}
    BatchState: {type: string, enum: [open, running, success, failure, cancelled]}
    JobState: {type: string, enum: [Pending, Ready, Running, Success, Failed, Error, Cancelled]}
    Attributes: {type: object, additionalProperties: {type: string}, description: "Labels, including the name if there is one."}
    Names: {type: object, additionalProperties: {$ref: "#/components/schemas/IDSet"}, description: The ids that the server gave to each job name in the request.}
    Strings: {type: object, nullable: true, additionalProperties: {type: string, nullable: true}}
    Priority: {type: integer, nullable: true, minimum: -100, maximum: 100, default: 0, description: Higher goes first.}
    Duration: {nullable: true, oneOf: [{type: number}, {type: string}], description: 'Seconds, or a duration such as "1h30m" or "7d".'}
    Retention: {nullable: true, type: string, maxLength: 100, description: 'How long ended batches are kept, with a unit, such as "30d". A lone "m" is refused as ambiguous.'}
    Reason: {type: string, nullable: true, maxLength: 1000, description: "Why, in your own words."}
    SpendingLimit: {type: number, nullable: true, minimum: 0, description: "Once `spent` reaches it, new work is refused and the project's batches are cancelled."}
    Act: {type: string, enum: [create, commit, expire, cancel, change, rerun, archive, cancel_job, change_job, replace, cancel_group, service, rollout, callback_failed, jobs]}
    Size: {nullable: true, oneOf: [{type: number}, {type: string}], description: 'Bytes, with one of K M G T P Ki Mi Gi Ti Pi, such as "8Gi".'}

    NewBatch:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, nullable: true, description: The same as the attribute `name`.}
        project: {type: string, nullable: true, description: "By default your only project, or else `default` if you may use it."}
        attributes: {$ref: "#/components/schemas/Strings"}
        priority: {$ref: "#/components/schemas/Priority"}
        max_running: {type: integer, nullable: true, minimum: 1, maximum: 2147483647, description: The most jobs that may run at once.}
        cancel_after_n_failures: {type: integer, nullable: true, minimum: 1, maximum: 2147483647}
        callback: {type: string, nullable: true, maxLength: 2048, description: An http or https URL that gets a signed POST of the batch each time it completes.}
        reason: {$ref: "#/components/schemas/Reason"}
        n_jobs: {type: integer, format: int64, nullable: true, minimum: 0, description: "The size of the first update. Without it, the commit decides."}
        jobs: {$ref: "#/components/schemas/JobList"}

    JobList: {type: array, nullable: true, minItems: 1, items: {$ref: "#/components/schemas/JobSpec"}}

    JobSpec:
      description: A job, or an array of jobs.
      type: object
      additionalProperties: false
      required: [command]
      properties:
        command: &command
          description: "A program and its arguments, which no shell reads; or a script, run by `bash -euo pipefail` unless it starts with `#!`. A probe's script is run by `sh -c`."
          oneOf: [{type: string, minLength: 1}, {type: array, minItems: 1, items: {type: string}}]
        image: {type: string, nullable: true, maxLength: 512, description: "On a cluster, by default the pool's."}
        name: {type: string, nullable: true, description: "The same as the attribute `name`. Jobs may share one."}
        attributes: {$ref: "#/components/schemas/Strings"}
        annotations: {type: object, nullable: true, additionalProperties: {type: string, nullable: true}, description: "Kept with the spec for your own use, and not searched."}
        env:
          nullable: true
          oneOf:
            - {$ref: "#/components/schemas/Strings"}
            - type: array
              items: {type: object, additionalProperties: false, required: [name], properties: {name: {type: string, minLength: 1}, value: {type: string, nullable: true}}}
        job_id: {type: integer, nullable: true, minimum: 1, maximum: 2147483647, description: "On all jobs of an update or on none, rising by 1 within a request."}
        parent_ids:
          description: Ids in this batch, lower than the job's own, or ranges such as "1-50000".
          type: array
          nullable: true
          items: {oneOf: [{$ref: "#/components/schemas/SmallID"}, {type: string}]}
        after: {type: array, nullable: true, items: {type: string}, description: "Waits for every job of each name, in this request and in the batch."}
        after_each: {type: array, nullable: true, items: {type: string}, description: Names of arrays as long as this one. Element i waits for their element i.}
        array:
          description: Either `count` or `items`. Each job gets SHEAF_ARRAY_INDEX and its item as environment variables, and its item as attributes.
          type: object
          nullable: true
          additionalProperties: false
          properties:
            count: {type: integer, format: int64, nullable: true, minimum: 1, description: "The array is one job against a request's limits, so only `ids_per_batch` bounds this."}
            items: {type: array, nullable: true, minItems: 1, items: {$ref: "#/components/schemas/Strings"}}
        always_run: {type: boolean, nullable: true, default: false, description: "Runs however its parents ended, and survives a cancel."}
        resources:
          type: object
          nullable: true
          additionalProperties: false
          properties:
            cpu: {nullable: true, oneOf: [{type: number}, {type: string}], description: 'Cores, or millicores such as "250m". By default 1.'}
            memory: {nullable: true, oneOf: [{type: number}, {type: string}], description: "A size such as 8Gi, or lowmem, standard or highmem. By default the cores' share."}
            storage: {$ref: "#/components/schemas/Size"}
            gpu: {type: integer, nullable: true, minimum: 0, default: 0}
            preemptible: {type: boolean, nullable: true, default: true}
            pool: {type: string, nullable: true, description: By default the first that fits.}
        priority: {$ref: "#/components/schemas/Priority"}
        timeout: {$ref: "#/components/schemas/Duration"}
        retry:
          type: object
          nullable: true
          additionalProperties: false
          properties:
            attempts: {type: integer, nullable: true, minimum: 1, maximum: 100, description: Counts the first.}
            attempts_when_lost: {type: integer, nullable: true, minimum: 1, description: Takes the place of `attempts` after a lost worker.}
            on_exit_codes: {type: array, nullable: true, items: {type: integer, minimum: 1, maximum: 255}}
            on_timeout: {type: boolean, nullable: true, default: false, description: Retry an attempt that timed out.}
            memory_factor: {type: number, nullable: true, minimum: 1, maximum: 100}
            max_memory: {$ref: "#/components/schemas/Size"}
        input_files: {$ref: "#/components/schemas/FileCopies"}
        output_files: {$ref: "#/components/schemas/FileCopies"}
        always_copy_output: {type: boolean, nullable: true, default: false, description: Copy the output files after a command that failed too.}
        service:
          description: Makes the job run beside its dependents, which start once all its instances are ready.
          type: object
          nullable: true
          additionalProperties: false
          properties:
            instances: {type: integer, nullable: true, minimum: 1, maximum: 1000, default: 1}
            ports: {type: array, nullable: true, maxItems: 16, items: {type: string, maxLength: 15}, description: "Names. An instance finds each port's number in SHEAF_PORT_<PORT>."}
            ready:
              description: "`{port}` for TCP, `{port, path}` for HTTP, or `{command}`. Without it, an instance is ready once it runs."
              type: object
              nullable: true
              additionalProperties: false
              properties: {port: {type: string, nullable: true}, path: {type: string, nullable: true}, command: *command}
            start_timeout: {$ref: "#/components/schemas/Duration"}
            keep: {type: boolean, nullable: true, default: false, description: Run until cancelled.}
            rollout: {$ref: "#/components/schemas/RolloutSettings"}
        placement:
          description: Which nodes of a cluster the job may run on. The local executor refuses it.
          type: object
          nullable: true
          additionalProperties: false
          properties:
            nodes:
              description: Conditions on the node's labels, each with `in` or `not_in`.
              type: array
              nullable: true
              items:
                type: object
                additionalProperties: false
                required: [label]
                properties: {label: {type: string}, in: {type: array, nullable: true, items: {type: string}}, not_in: {type: array, nullable: true, items: {type: string}}}
            one_per: {type: array, nullable: true, items: {type: string}, description: "Topology keys, or `host`. At most one instance, or one of the batch's jobs of this name, runs in each place."}
            dedicated: {type: string, nullable: true, maxLength: 63, description: A set of nodes granted to the project.}
            tier: {type: string, nullable: true, description: A tier granted to the project.}
            unreachable: {nullable: true, oneOf: [{type: number}, {type: string}], description: "How long to wait on a node that cannot be reached: a duration, 0 or `forever`."}
        secrets:
          description: Secrets granted to the project. The default mount path is /secrets/NAME.
          type: array
          nullable: true
          items:
            oneOf:
              - {$ref: "#/components/schemas/ResourceName"}
              - {type: object, additionalProperties: false, required: [name], properties: {name: {$ref: "#/components/schemas/ResourceName"}, mount_path: {type: string, nullable: true}}}
        requester_pays_project: {type: string, nullable: true, maxLength: 100, description: "The Google Cloud project that is billed for the copies to and from gs://."}
        service_account: {type: string, nullable: true, maxLength: 253, description: One granted to the project.}
        port: {type: integer, nullable: true, minimum: 1, maximum: 65535}
        pvc_size: {$ref: "#/components/schemas/Size"}
        mount_docker_socket: {type: boolean, nullable: true, enum: [false, null], description: A docker socket is refused.}

    RolloutSettings:
      description: How a running service moves to this spec.
      type: object
      nullable: true
      additionalProperties: false
      properties:
        strategy: {type: string, nullable: true, enum: [queue, batch, variable_batch, null], default: queue}
        wave_size: {type: integer, nullable: true, minimum: 1, default: 1}
        wave_sizes: {type: array, nullable: true, items: {type: integer, minimum: 1}, description: For variable_batch. The last repeats.}
        pause_after_wave: {type: boolean, nullable: true, default: false}
        start_paused: {type: boolean, nullable: true, default: false}
        watch: {nullable: true, oneOf: [{type: number}, {type: string}], description: How long a new instance must stay ready. By default 45 seconds.}
        max_instance_failures: {type: integer, nullable: true, minimum: -1, default: 0, description: An instance fails with more exits than this. -1 is no limit.}
        max_failed_instances: {type: integer, nullable: true, minimum: -1, default: 0, description: The rollout fails with more failed instances than this. -1 is no limit.}
        rollback_on_failure: {type: boolean, nullable: true, default: true}
        ranges:
          description: The only instances that the rollout touches.
          type: array
          nullable: true
          items: {type: object, additionalProperties: false, properties: {first: {$ref: "#/components/schemas/Count"}, last: {$ref: "#/components/schemas/Count"}}}
        pulse_interval: {$ref: "#/components/schemas/Duration"}
        min_ready: {type: integer, nullable: true, minimum: 0, default: 0, description: An instance is stopped only while this many others have been ready for `min_ready_for`.}
        min_ready_for: {$ref: "#/components/schemas/Duration"}
        in_place: {type: boolean, nullable: true, default: false, description: Try to start each instance on the host that it had.}
        supersede: {type: boolean, nullable: true, default: false, description: Abort a rollout that is under way.}

    Rollout:
      description: The counts are for the rollout's present direction.
      type: object
      additionalProperties: false
      required: [batch_id, job_id, version, state, detail, settings, to_version, done, failed, remaining, in_flight, started_at, ended_at, pulsed_at, instances]
      properties:
        batch_id: {$ref: "#/components/schemas/ID"}
        job_id: {$ref: "#/components/schemas/SmallID"}
        version: {$ref: "#/components/schemas/ID"}
        state:
          type: string
          enum: [none, rolling_forward, rolling_back, roll_forward_paused, roll_back_paused, roll_forward_awaiting_pulse, roll_back_awaiting_pulse,
                 rolled_forward, rolled_back, aborted, failed]
        detail: {type: string}
        settings: {$ref: "#/components/schemas/RolloutSettings"}
        to_version: {$ref: "#/components/schemas/Count"}
        done: {$ref: "#/components/schemas/Count"}
        failed: {$ref: "#/components/schemas/Count"}
        remaining: {$ref: "#/components/schemas/Count"}
        in_flight: {type: array, items: {$ref: "#/components/schemas/Count"}}
        started_at: {$ref: "#/components/schemas/OptionalTime"}
        ended_at: {$ref: "#/components/schemas/OptionalTime"}
        pulsed_at: {$ref: "#/components/schemas/OptionalTime"}
        instances:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [instance, version, state, since, attempt, addresses]
            properties:
              instance: {$ref: "#/components/schemas/Count"}
              version: {type: integer, format: int64, minimum: 1, description: That of the job when it first had the spec which the instance runs.}
              state: {type: string, enum: [waiting, starting, ready, stopping, stopped]}
              since: {$ref: "#/components/schemas/Time"}
              attempt: {$ref: "#/components/schemas/Count"}
              addresses: {type: object, additionalProperties: {type: string}, description: "A host:port for each port's name."}
              host: {type: string}
              message: {type: string}
              image_digest: {type: string, description: "The image of the run that `attempt` counts, once that run has ended."}

    Capacity:
      type: object
      additionalProperties: false
      required: [planned_at, pools]
      properties:
        planned_at: {$ref: "#/components/schemas/OptionalTime"}
        pools:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [pool, n_ready, n_running, needed, workers, min_workers, max_workers, notes]
            properties:
              pool: {type: string}
              n_ready: {$ref: "#/components/schemas/Count"}
              n_running: {$ref: "#/components/schemas/Count"}
              needed: {type: integer, format: int64, minimum: 0, description: What packing the jobs gave.}
              workers: {type: integer, format: int64, minimum: 0, description: "The same after inertia, compensation and the bounds."}
              min_workers: {$ref: "#/components/schemas/Count"}
              max_workers: {$ref: "#/components/schemas/Count"}
              notes: {type: array, items: {type: string}, description: What the plan had to guess or leave out.}

    FileCopies:
      description: Copies between the job's scratch directory and gs://BUCKET/PATH or batch://PATH. In an array, ${VAR} is expanded. A job with no output_files, as opposed to an empty list, keeps the files that it leaves in batch://jobs/JOB_ID/.
      type: array
      nullable: true
      items:
        type: object
        additionalProperties: false
        required: [from, to]
        properties:
          from: {type: string, description: "A file, a folder, or a pattern with *, ?, [...] or **."}
          to: {type: string}
          optional: {type: boolean, nullable: true, default: false, description: Skip the copy if there is nothing at from.}

    Batch:
      type: object
      additionalProperties: false
      required: [id, name, project, user, attributes, state, complete, cancel_requested, archived, n_jobs, counts, staged, priority,
                 max_running, cancel_after_n_failures, created_at, committed_at, ended_at, cost, mcpu_ms, version]
      properties: &batch
        id: {$ref: "#/components/schemas/ID"}
        name: {type: string}
        project: {type: string}
        user: {type: string, description: The owner.}
        attributes: {$ref: "#/components/schemas/Attributes"}
        state: {$ref: "#/components/schemas/BatchState"}
        complete: {type: boolean, description: "Not open, and every job has ended."}
        cancel_requested: {type: boolean}
        archived: {type: boolean}
        n_jobs: {type: integer, format: int64, minimum: 0, description: Committed jobs.}
        counts: {$ref: "#/components/schemas/Counts"}
        staged: {type: integer, format: int64, minimum: 0, description: Jobs that wait for a commit.}
        priority: {type: integer, minimum: -100, maximum: 100}
        max_running: {type: integer, nullable: true}
        cancel_after_n_failures: {type: integer, nullable: true}
        callback: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        committed_at: {$ref: "#/components/schemas/OptionalTime"}
        ended_at: {$ref: "#/components/schemas/OptionalTime"}
        cost: {type: number, minimum: 0}
        mcpu_ms: {type: integer, format: int64, minimum: 0, description: The millicores of each ended attempt times its milliseconds.}
        version: {$ref: "#/components/schemas/ID"}
        trail: {type: array, items: {$ref: "#/components/schemas/TrailEntry"}, description: "The first entry and the latest 50. Absent in lists, callbacks and the reply that creates the batch."}

    Counts:
      description: Committed jobs by state.
      type: object
      additionalProperties: false
      required: [Pending, Ready, Running, Success, Failed, Error, Cancelled]
      properties:
        Pending: {$ref: "#/components/schemas/Count"}
        Ready: {$ref: "#/components/schemas/Count"}
        Running: {$ref: "#/components/schemas/Count"}
        Success: {$ref: "#/components/schemas/Count"}
        Failed: {$ref: "#/components/schemas/Count"}
        Error: {$ref: "#/components/schemas/Count"}
        Cancelled: {$ref: "#/components/schemas/Count"}

    RerunBatch:
      type: object
      additionalProperties: false
      required: [id, name, project, user, attributes, state, complete, cancel_requested, archived, n_jobs, counts, staged, priority,
                 max_running, cancel_after_n_failures, created_at, committed_at, ended_at, cost, mcpu_ms, version, n_rerun]
      properties:
        <<: *batch
        n_rerun: {$ref: "#/components/schemas/Count"}

    TrailEntry:
      type: object
      additionalProperties: false
      required: [serial, time, action, user, client, reason]
      properties:
        serial: {type: integer, format: int64, minimum: 1, description: That of the act's event.}
        time: {$ref: "#/components/schemas/Time"}
        action: {$ref: "#/components/schemas/Act"}
        user: {type: string, description: Empty for what the server did by itself.}
        client: {type: string, description: The first 200 bytes of the User-Agent.}
        reason: {type: string, description: The user's words.}
        detail: {type: string, description: The server's words.}
        job_ids: {$ref: "#/components/schemas/IDSet"}

    Event:
      description: One transaction's change to a batch. `state` and `counts` are the batch's afterwards.
      type: object
      additionalProperties: false
      required: [serial, time, type, state, counts]
      properties:
        serial: {type: integer, format: int64, minimum: 1, description: Starts at 1 in each batch and has no gaps.}
        time: {$ref: "#/components/schemas/Time"}
        type: {$ref: "#/components/schemas/Act"}
        state: {$ref: "#/components/schemas/BatchState"}
        counts: {$ref: "#/components/schemas/Counts"}
        job_ids: {$ref: "#/components/schemas/IDSet"}
        jobs: {type: object, additionalProperties: {$ref: "#/components/schemas/IDSet"}, description: The ids that entered each job state.}

    Queue:
      description: The other fields are present only while it is drained.
      type: object
      additionalProperties: false
      required: [drained]
      properties:
        drained: {type: boolean}
        reason: {type: string}
        user: {type: string}
        since: {$ref: "#/components/schemas/Time"}

    File:
      type: object
      additionalProperties: false
      required: [path, size, executable, written_at]
      properties:
        path: {type: string}
        size: {$ref: "#/components/schemas/Count"}
        executable: {type: boolean}
        written_at: {$ref: "#/components/schemas/Time"}
        modified_at:
          type: string
          format: date-time
          description: The file's modification time in the job that wrote it. An uploaded file has none.

    FilePage:
      type: object
      additionalProperties: false
      required: [files, next]
      properties:
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
        folders:
          type: array
          items: {type: string}
          description: The folders that a job left empty. They and the links count towards the page's limit.
        links:
          type: array
          description: The symbolic links that a job left in an output folder, and that could not be followed there.
          items:
            type: object
            additionalProperties: false
            required: [path, target]
            properties:
              path: {type: string}
              target: {type: string}
        next: {$ref: "#/components/schemas/Next"}

    CreatedBatch:
      type: object
      additionalProperties: false
      required: [id, name, project, user, attributes, state, complete, cancel_requested, archived, n_jobs, counts, staged, priority,
                 max_running, cancel_after_n_failures, created_at, committed_at, ended_at, cost, mcpu_ms, version, update_id, names]
      properties:
        <<: *batch
        update_id: {$ref: "#/components/schemas/SmallID"}
        names: {$ref: "#/components/schemas/Names"}

    Update:
      type: object
      additionalProperties: false
      required: [batch_id, update_id, start_job_id, n_jobs]
      properties: &update
        batch_id: {$ref: "#/components/schemas/ID"}
        update_id: {$ref: "#/components/schemas/SmallID"}
        start_job_id: {$ref: "#/components/schemas/SmallID"}
        n_jobs: {$ref: "#/components/schemas/Count"}

    AddedJobs:
      description: "`start_job_id` and `n_jobs` are the bunch's own. `names` is absent if the caller gave the ids."
      type: object
      additionalProperties: false
      required: [batch_id, update_id, start_job_id, n_jobs]
      properties:
        <<: *update
        names: {$ref: "#/components/schemas/Names"}

    DryRun:
      description: What the request would add, which for a replay is nothing. The ids hold if nothing else is added first.
      type: object
      additionalProperties: false
      required: [dry_run, start_job_id, n_jobs, n_edges, n_ready, totals, sizes]
      properties:
        dry_run: {type: boolean, enum: [true]}
        start_job_id: {$ref: "#/components/schemas/SmallID"}
        names: {$ref: "#/components/schemas/Names"}
        n_jobs: {$ref: "#/components/schemas/Count"}
        n_edges: {$ref: "#/components/schemas/Count"}
        n_ready: {type: integer, format: int64, minimum: 0, description: Jobs that have no parent.}
        totals:
          type: object
          additionalProperties: false
          required: [cores_mcpu, memory_bytes, storage_bytes, gpu]
          properties: &amounts
            cores_mcpu: {$ref: "#/components/schemas/Count"}
            memory_bytes: {$ref: "#/components/schemas/Count"}
            storage_bytes: {$ref: "#/components/schemas/Count"}
            gpu: {$ref: "#/components/schemas/Count"}
        estimate:
          description: What the jobs are expected to need. `seconds` and `cost` are null with no history to go by.
          type: object
          additionalProperties: false
          required: [workers, seconds, cost, n_with_history, basis]
          properties:
            workers: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: By pool.}
            seconds: {type: number, nullable: true, minimum: 0}
            cost: {type: number, nullable: true, minimum: 0}
            n_with_history: {type: integer, format: int64, minimum: 0, description: Jobs whose name has run before.}
            basis: {type: string}
        sizes:
          description: Each distinct size, and the jobs that have it.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [pool, cores_mcpu, memory_bytes, storage_bytes, gpu, preemptible, n_jobs, job_ids]
            properties:
              <<: *amounts
              pool: {type: string}
              preemptible: {type: boolean}
              instances: &instances {type: integer, minimum: 1, description: Present for a service. The amounts are then for each instance.}
              n_jobs: {$ref: "#/components/schemas/Count"}
              job_ids: {$ref: "#/components/schemas/IDSet"}

    JobSummary:
      type: object
      additionalProperties: false
      required: [batch_id, job_id, name, attributes, state, exit_code, priority, always_run, version]
      properties: &job
        batch_id: {$ref: "#/components/schemas/ID"}
        job_id: {$ref: "#/components/schemas/SmallID"}
        name: {type: string}
        attributes: {$ref: "#/components/schemas/Attributes"}
        state: {$ref: "#/components/schemas/JobState"}
        exit_code: {type: integer, nullable: true}
        priority: {type: integer, minimum: -100, maximum: 100}
        always_run: {type: boolean}
        version: {$ref: "#/components/schemas/ID"}

    Job:
      description: "`spec` is what was sent; for an element of an array, its own expansion."
      type: object
      additionalProperties: false
      required: [batch_id, job_id, name, attributes, state, exit_code, priority, always_run, version, spec, array, granted, parent_ranges, parent_ids, attempts, waiting_for, notes]
      properties:
        <<: *job
        spec: {$ref: "#/components/schemas/JobSpec"}
        array:
          description: The job's place in an array, as it was submitted, also after its spec is replaced. Null for a job that was not sent as an element of one.
          type: object
          nullable: true
          additionalProperties: false
          required: [first_job_id, count, index, item]
          properties:
            first_job_id: {$ref: "#/components/schemas/SmallID"}
            count: {type: integer, minimum: 1, description: The elements have this many ids from `first_job_id`.}
            index: {type: integer, minimum: 0}
            item: {type: object, additionalProperties: {type: string}, description: The element's own variables. Empty if the array was given by a count.}
        granted:
          description: What the job runs with. Under the local executor, cores and memory are at most the machine's.
          type: object
          additionalProperties: false
          required: [pool, cores_mcpu, memory_bytes, storage_bytes, gpu, preemptible, image, secrets]
          properties:
            <<: *amounts
            pool: {type: string}
            preemptible: {type: boolean, description: Whether the job may run on a worker that can be taken away.}
            instances: *instances
            image: {type: string, description: Empty for a job that names none and runs on the server's machine.}
            secrets:
              description: Includes the owner's credentials secret.
              type: array
              items: {type: object, additionalProperties: false, required: [name, mount_path], properties: {name: {type: string}, mount_path: {type: string}}}
        parent_ranges:
          description: Every parent, however it was given, in ascending order, as ids and as ranges such as "1-50000".
          type: array
          items: {oneOf: [{$ref: "#/components/schemas/SmallID"}, {type: string}]}
        parent_ids: {type: array, nullable: true, items: {$ref: "#/components/schemas/SmallID"}, description: "The same parents one by one, or null if there are more than 2,000,000 or with `omit_parent_ids`."}
        attempts:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [attempt, state, exit_code, cores_mcpu, memory_bytes, started_at, ended_at, cost]
            properties:
              attempt: {$ref: "#/components/schemas/SmallID"}
              state: {$ref: "#/components/schemas/JobState"}
              outcome: {type: string, enum: [exited, out_of_memory, over_limit, copy_failed, timed_out, cancelled, lost, error], description: Absent while it runs.}
              message: {type: string}
              exit_code: {type: integer, nullable: true}
              cores_mcpu: {$ref: "#/components/schemas/Count"}
              memory_bytes: {$ref: "#/components/schemas/Count"}
              started_at: {$ref: "#/components/schemas/Time"}
              ended_at: {$ref: "#/components/schemas/OptionalTime"}
              cost: {type: number, minimum: 0, description: 0 until it ends.}
              image_digest: {type: string, description: "The image that the command ran in, such as `sha256:...`. Absent while it runs, and if there was none."}
              peak_memory_bytes: {$ref: "#/components/schemas/Count"}
              cpu_ms: {$ref: "#/components/schemas/Count"}
        waiting_for:
          description: The first thing that keeps the job from starting or, with `store`, from ending. Null while its command runs.
          type: object
          nullable: true
          additionalProperties: false
          required: [reason, detail]
          properties:
            reason: {type: string, enum: [parents, cancel, owner, paused, no_executor, backoff, shortage, max_running, capacity, cluster, image, store]}
            detail: {type: string}
            parent_ids: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/SmallID"}, description: The first 100 of the parents that have not ended.}
            n_parents: {$ref: "#/components/schemas/Count"}
            until: {$ref: "#/components/schemas/Time"}
        notes: {type: array, items: {type: string}, description: "What the executor of the latest attempt did not honour, and whether the job gets less than it asked for."}

    Pool:
      description: The shape of one worker.
      type: object
      additionalProperties: false
      required: [name, cores, memory_per_core_bytes, storage_bytes, gpu, preemptible, image, price_per_core_hour]
      properties:
        name: {type: string}
        cores: {$ref: "#/components/schemas/Count"}
        memory_per_core_bytes: {$ref: "#/components/schemas/Count"}
        storage_bytes: {$ref: "#/components/schemas/Count"}
        gpu: {$ref: "#/components/schemas/Count"}
        preemptible: {type: boolean}
        memory_class: {type: string, enum: [lowmem, standard, highmem], description: The word for `resources.memory` that selects this pool.}
        image: {type: string, description: "For jobs that name none, on a cluster."}
        price_per_core_hour: {type: number, minimum: 0}

    User:
      type: object
      additionalProperties: false
      required: [name, admin, disabled, projects, credentials_secret]
      properties:
        name: {$ref: "#/components/schemas/AccountName"}
        admin: {type: boolean}
        disabled: {type: boolean}
        projects: {type: array, items: {type: string}}
        credentials_secret: {type: string, description: Empty if there is none.}

    Project:
      type: object
      additionalProperties: false
      required: [name, members, secrets, service_accounts, tiers, dedicated, status, retention, spending_limit, spent, storage_limit, storage_used, storage_deleted, webhook_secret]
      properties:
        name: {$ref: "#/components/schemas/AccountName"}
        members: {type: array, items: {type: string}}
        secrets: {type: array, items: {type: string}}
        service_accounts: {type: array, items: {type: string}}
        tiers: {type: array, items: {type: string}}
        dedicated: {type: array, items: {type: string}}
        status: {type: string, enum: [open, closed, deleted], description: Only an open project takes new work.}
        retention: {type: string, description: How long ended batches are kept. Empty means for ever.}
        n_past_retention: {type: integer, format: int64, minimum: 0, description: "Only in the reply to a change that gives a `retention`: how many batches are older than that, and are about to be deleted."}
        spending_limit: {$ref: "#/components/schemas/SpendingLimit"}
        spent: {type: number, minimum: 0, description: Includes running jobs and deleted batches.}
        storage_limit: {type: integer, format: int64, nullable: true, minimum: 0, description: "In bytes. A file that would take `storage_used` past it is refused, and so is new work once it is reached."}
        storage_used: {type: integer, format: int64, minimum: 0, description: "The bytes of the project's files and logs, including `storage_deleted`."}
        storage_deleted: {type: integer, format: int64, minimum: 0, description: "What has been deleted or overwritten, and counts until it is purged."}
        webhook_secret: {type: string, pattern: "^whsec_", description: Signs the callbacks of the project's batches.}

    Token:
      type: object
      additionalProperties: false
      required: [id, name, created_at, revoked_at]
      properties: &token
        id: {$ref: "#/components/schemas/ID"}
        name: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        revoked_at: {$ref: "#/components/schemas/OptionalTime"}

    CreatedToken:
      type: object
      additionalProperties: false
      required: [id, name, token, created_at, revoked_at]
      properties:
        <<: *token
        token: {type: string}

    Problem:
      description: An RFC 9457 problem.
      type: object
      additionalProperties: false
      required: [type, title, status, code, detail, request_id]
      properties:
        type: {type: string, enum: ["about:blank"]}
        title: {type: string}
        status: {type: integer, minimum: 400, maximum: 599}
        code: {type: string, description: "Stable, so programs may switch on it."}
        detail: {type: string, minLength: 1, description: For people. The wording may change.}
        errors:
          description: The first 100 faults in the body.
          type: array
          minItems: 1
          maxItems: 100
          items:
            type: object
            additionalProperties: false
            required: [pointer, detail]
            properties:
              pointer: {type: string, description: A JSON Pointer into the body as it was sent.}
              detail: {type: string, minLength: 1}
        total_errors: {type: integer, minimum: 1}
        over_limit: {type: boolean, description: "The jobs were too many for one request, and may be taken in several."}
        line: {type: integer, minimum: 1, description: Where a syntax error is.}
        column: {type: integer, minimum: 1}
        missing_ids: {$ref: "#/components/schemas/IDSet"}
        request_id: {type: string}
