-- Neovim 0.11 or newer. Copy this file to ~/.config/nvim/plugin/.
vim.filetype.add({ extension = { log = 'text', out = 'text' } })
vim.lsp.config('tracelint', {
  cmd = { 'tracelint', 'server' },
  filetypes = { 'json', 'text', 'csv', 'python', 'toml' },
  root_markers = { 'tracelint.toml', 'pyproject.toml', '.git' },
  -- true runs the Python rules of every project that you open.
  init_options = { trusted = false },
})
vim.lsp.enable('tracelint')
