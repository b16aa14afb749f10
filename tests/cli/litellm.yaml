x-azure: &azure
  api_version: 2024-10-21
  api_key: os.environ/AZURE_KEY
model_list:
  - model_name: gpt-4o
    litellm_params: {<<: *azure, model: azure/eu-4o, api_base: "https://eu.openai.azure.com/", rpm: 300}
    model_info: {base_model: azure/gpt-4o}
  - model_name: gpt-4o
    litellm_params: {model: gpt-4o, rpm: 100}
  - model_name: claude
    litellm_params:
      model: bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0
      aws_region_name: us-west-2
      aws_secret_access_key: hunter2-secret
      order: 2
  - model_name: claude
    litellm_params: {model: anthropic/claude-sonnet-4-5, litellm_credential_name: main, order: 1}
  - model_name: café
    litellm_params:
      model: openai/meta/llama
      api_base: os.environ/LAB_API_BASE
      api_key: os.environ/LAB_KEY
      input_cost_per_token: 1e-7
      output_cost_per_token: 0.0000003
      temperature: 0.2
    model_info: {max_input_tokens: 8192, supports_vision: false}
  - model_name: small
    litellm_params: {model: "ollama_chat/qwen3:4b", api_base: "http://gpu:11434"}
  - model_name: flash
    litellm_params: {model: vertex_ai/gemini-2.5-flash, vertex_project: demo}
  - model_name: fast/*
    litellm_params: {model: groq/*}
  - model_name: painter
    litellm_params: {model: replicate/some/model}
credential_list:
  - credential_name: main
    credential_values: {api_key: os.environ/CLAUDE_KEY}
environment_variables:
  LAB_KEY: lab-key
router_settings:
  fallbacks: [{gpt-4o: [claude]}, {claude: [gpt-4o, painter]}]
  model_group_alias: {gpt-4: small}
  cooldown_time: 30
litellm_settings:
  success_callback: [langfuse]
general_settings:
  master_key: hunter2-master
