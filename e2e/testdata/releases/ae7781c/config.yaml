data_dir: ${STATE_DIRECTORY:-./data}
timezone: Asia/Shanghai
owners: ["telegram:1001"]
models:
  - {name: main, base_url: "${MODEL_URL}", api_key: "${RIG_MODEL_KEY}", model: scripted, context_window: 64000}
channels:
  telegram: {token: "${TELEGRAM_TOKEN}", api_url: "${TELEGRAM_URL}", allow: [1002], pace: false}
agent: {max_steps: 40, deadline: 10m}
scheduler: {min_interval: 2m}
sandbox: {network: false}
