-- nvim --headless -l show_diagnostics.lua CONFIG FILE...
-- Opens the files, and prints as JSON the text that each one's diagnostics mark.
dofile(arg[1])
local shown = {}
for index = 2, #arg do
  vim.cmd.edit(arg[index])
  vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end, 20)
  shown[arg[index]] = vim.tbl_map(function(found)
    local text = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
    return { found.code, text[1] }
  end, vim.diagnostic.get(0))
end
io.stdout:write(vim.json.encode(shown))
