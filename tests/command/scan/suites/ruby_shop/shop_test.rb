require 'minitest/autorun'
require_relative 'shop'

ActiveRecord::Base.establish_connection(ENV.fetch('DATABASE_URL'))
ActiveRecord::Base.connection.execute(<<~SQL)
  CREATE TABLE coupons (id serial PRIMARY KEY, code text, use_count int);
  CREATE TABLE tokens (id serial PRIMARY KEY, is_used boolean);
  CREATE TABLE products (id serial PRIMARY KEY, stock_count int);
  CREATE TABLE trials (id uuid PRIMARY KEY, email text);
  CREATE TABLE members (id serial PRIMARY KEY, name text UNIQUE)
SQL

# Wraps each test in a transaction, as Rails does.
class ShopTest < Minitest::Test
  def setup = ActiveRecord::Base.connection.begin_transaction(joinable: false)
  def teardown = ActiveRecord::Base.connection.rollback_transaction

  def test_redeem
    Coupon.create!(code: 'A', use_count: 0)
    assert Coupon.redeem('A')
  end

  def test_use
    assert Token.use(Token.create!(is_used: false).id)
  end

  def test_sell
    product = Product.create!(stock_count: 1)
    assert product.sell
    assert_raises(Product::SoldOut) { product.sell }
  end

  def test_join
    assert Member.join('ana')
  end

  def test_start
    assert Trial.start('ana@example.com')
  end

  def test_invite
    assert Member.invite('bo')
  end
end
