# Magpie's configuration. docs/configuration.md lists every key, and `magpie check` validates it.
# ${NAME} reads the environment, so this file needs no secrets and works as it is.

# The store and the workspaces. systemd sets STATE_DIRECTORY.
data_dir: ${STATE_DIRECTORY:-./data}

# The zone of reminders. Without it, the host's is used.
# timezone: Asia/Shanghai

# Who may do everything, as "channel:id". Send /whoami to the bot to see yours.
# With no owner, the log prints a /claim code that makes its sender the owner.
owners: []

# Any server that offers OpenAI's chat completions. Later entries are tried when an earlier one fails.
models:
  - model: ${MODEL_NAME}      # such as deepseek-chat; without it, only chat commands work
    base_url: ${MODEL_URL}    # such as https://api.deepseek.com/v1; OpenAI's if empty
    api_key: ${MODEL_KEY}     # may be empty for a local server
    # context_window: 64000
    # vision: true            # if the model takes pictures
    # proxy: socks5://127.0.0.1:1080

# A channel without credentials is off.
# `allow` lists the ids of people and groups that may chat beside the owners; "*" is everyone.
channels:
  telegram:                   # docs/telegram.md
    token: ${TELEGRAM_TOKEN}
    allow: []
  discord:                    # docs/discord.md
    token: ${DISCORD_TOKEN}
    allow: []
  qq:                         # docs/qq.md
    app_id: ${QQ_APP_ID}
    secret: ${QQ_SECRET}
    allow: []
  onebot:                     # docs/onebot.md: an ordinary QQ account, through NapCat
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
#   cost_per_day: 5           # the whole daemon, owners included

# Recall needs no model, but one for embeddings improves it.
# memory:
#   embedding:
#     model: text-embedding-3-small
#     api_key: ${EMBEDDING_KEY}

# The shortest time between the runs of a repeating job.
# scheduler:
#   min_interval: 1m

# What the agent may do; docs/tools.md and docs/security.md explain it.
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
