# Magpie's configuration. docs/reference/configuration.md lists every key, and `magpie check` validates it.
# ${NAME} reads the environment, so this file needs no secrets and works as it is.

# The store and the workspaces. systemd sets STATE_DIRECTORY.
data_dir: ${STATE_DIRECTORY:-./data}

# A PostgreSQL database, for several daemons (docs/guides/cluster.md). Without it the store is a file in data_dir.
store:
  url: ${STORE_URL:-}

# The zone of reminders. Without it, the host's is used.
# timezone: Asia/Shanghai

# Who may do everything, as "channel:id". Send /whoami to the bot to see yours.
# With no owner, the log prints a /claim code that makes its sender the owner.
owners: []

# docs/guides/models.md. Later entries are tried when an earlier one fails.
# With neither a provider nor a model, only chat commands work.
models:
  # openai, anthropic, deepseek, qwen, zhipu, kimi, hunyuan, gemini, openrouter or ollama
  - provider: ${MODEL_PROVIDER}
    api_key: ${MODEL_KEY}     # may be empty for a local server
    model: ${MODEL_NAME}      # the provider's default if empty
    base_url: ${MODEL_URL}    # for any other server that offers OpenAI's chat completions
    # For a model that the catalogue does not have; `magpie check` shows what is assumed.
    # context_window: 64000   # a local server is asked for its own
    # vision: true            # if the model takes pictures
    # price: {input: 0.5, output: 2}
    # proxy: socks5://127.0.0.1:1080

# A channel without credentials is off.
# `allow` lists the ids of people and groups that may chat beside the owners; "*" is everyone.
channels:
  telegram:                   # docs/guides/platforms.md#telegram
    token: ${TELEGRAM_TOKEN}
    allow: []
  discord:                    # docs/guides/platforms.md#discord
    token: ${DISCORD_TOKEN}
    allow: []
  qq:                         # docs/guides/platforms.md#qq
    app_id: ${QQ_APP_ID}
    secret: ${QQ_SECRET}
    allow: []
  onebot:                     # docs/guides/platforms.md#onebot: an ordinary QQ account, through NapCat
    token: ${ONEBOT_TOKEN}
    api_url: ${ONEBOT_URL}    # such as ws://127.0.0.1:3001
    allow: []

# Models that turn voice messages into text, and answers into speech.
# voice:
#   transcription:
#     model: whisper-1
#     api_key: ${VOICE_KEY}
#   speech:
#     model: tts-1
#     api_key: ${VOICE_KEY}

# The limits of one turn.
# agent:
#   max_steps: 60
#   deadline: 15m
#   housekeeping_model: cheap # the name of an entry of models, for summaries and reflection

# Daily limits; 0 is none. Costs are in US dollars.
# budget:
#   member_tokens_per_day: 500000
#   shared_tokens_per_day: 5000000 # all but the turns that an owner began by writing
#   cost_per_day: 5           # the whole daemon, owners included

# Recall needs no model, but one for embeddings improves it.
# memory:
#   embedding:
#     model: text-embedding-3-small
#     api_key: ${EMBEDDING_KEY}

# The shortest time between the runs of a repeating task.
# scheduler:
#   min_interval: 1m

# Earlier conversations are kept for ever, unless this gives them a term. docs/reference/data.md
# retention:
#   history_days: 365

# The web console and the API; docs/guides/console.md and docs/reference/api.md
# console:
#   listen: 127.0.0.1:8700
#   token: ${CONSOLE_TOKEN}

# What the agent may do; docs/reference/tools.md and docs/internals/security.md explain it.
# sandbox:
#   network: true             # for owners' commands; members' never have it
#   approved: ["/usr/bin/df -h"]
# folders:
#   - {name: logs, path: /var/log/nginx, chats: ["telegram:1001"]}
# tools:
#   - {for: members, deny: [shell]}
# web:
#   search:
#     - {provider: brave, api_key: "${BRAVE_KEY}"}
